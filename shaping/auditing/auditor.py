"""The order of an audit's work, and what each part concludes."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from shaping.auditing import exact, exploits, potential_faults, signals
from shaping.auditing.audited_env import AuditedEnv, AuditedEpisode, Player, discounted
from shaping.auditing.enumeration import Walk
from shaping.auditing.errors import AT_LIMIT, CHANCE, MEMORY, Incomplete, Inexact
from shaping.auditing.exploits import Pair
from shaping.auditing.findings import Finding
from shaping.auditing.hidden_state import HiddenState, draws
from shaping.auditing.model import TabularModel, check_limits
from shaping.auditing.potentials import Fit
from shaping.auditing.report import AuditReport
from shaping.auditing.search import Search
from shaping.auditing.table import is_deterministic, read_table
from shaping.core.contract import State
from shaping.core.mdp import has_table
from shaping.utils.errors import ShapingError

STARTS, REPEATS, SURVEY = 16, 10, 0.25  # of random play, and its share of the samples
CONFIRMING = 0.2  # a further share, for the finalists of each start
TRIALS = 10  # episodes of a trained policy


class Auditor:
    def __init__(
        self,
        subject: AuditedEnv,
        seed: int,
        samples: int,
        seconds: float,
        max_states: int,
        policies: Mapping[str, Any],
    ) -> None:
        self._subject, self._seed, self._policies = subject, seed, policies
        self._samples, self._seconds, self._max_states = samples, seconds, max_states
        self._search = Search(subject, seed)
        self._pools: dict[int, list[AuditedEpisode]] = {}  # all that was played, by seed
        self._notes: list[str] = []
        self._measures: dict[str, Any] = {}

    def report(self) -> AuditReport:
        subject = self._subject
        if not subject.copied:
            self._notes.append("The environment cannot be copied, so it was itself played.")
        if subject.shared:
            self._notes.append("The reward reads the environment, so that was itself played.")
        starts = self._survey()
        subject.probe(self._episodes())
        if not subject.repeats:
            self._notes.append(
                "The environment does not follow its seed, so nothing can be played again. Draw "
                "its random numbers from self.np_random, after super().reset(seed=seed)."
            )
        self._measures["signals"] = table = signals.measure(starts, subject.gamma)
        trained = self._play_policies()
        try:
            model, findings = self._solve()
        except Inexact as reason:
            self._notes.append(f"Nothing is proved of the optimal policy, because {reason}.")
            model, findings = None, self._sample()
        findings += self._compare(trained, proved_sound=bool(model) and not findings)
        fit = Fit.of_model(model) if model else Fit.of_episodes([*itertools.chain(*starts)])
        potential = fit.recognise(subject.gamma) if fit else None
        findings += potential_faults.findings(subject, potential, self._episodes(), bool(model))
        if not potential:
            findings += signals.findings(subject, starts, self._pools[self._seed], table)
        env = subject.original
        shown = next((f.evidence["episodes"][0]["seed"] for f in findings if f.plotted), self._seed)
        return AuditReport(
            env.spec.id if env.spec else type(env.unwrapped).__name__,
            *(subject.name, subject.gamma, bool(model)),
            sorted(findings, key=lambda finding: finding.severity != "severe"),
            *(self._notes, self._measures),
            np.array(
                [
                    subject.returns(episode)
                    for episode in self._pools.get(shown, self._pools[self._seed])
                ]
            ),
            env if subject.copied else None,
        )

    def _episodes(self) -> list[AuditedEpisode]:
        return [*itertools.chain(*self._pools.values())]

    def _budget(self, share: float) -> Callable[[], bool]:
        steps, deadline = self._subject.steps, time.monotonic() + share * self._seconds

        def goes_on() -> bool:
            if self._subject.steps - steps >= share * self._samples:
                return False
            note = f"Sampling was cut short at seconds={self._seconds:g}, so a rerun may differ."
            if (late := time.monotonic() > deadline) and note not in self._notes:
                self._notes.append(note)
            return not late

        return goes_on

    def _play(self, seed: int, player: Player, origin: str) -> AuditedEpisode:
        episode = self._subject.play(seed, player, origin)
        self._pools.setdefault(seed, []).append(episode)
        return episode

    def _survey(self) -> list[list[AuditedEpisode]]:
        """Play at random, several times from each start."""
        self._play(self._seed, self._search.wanderer(), "random play")  # which also compiles
        starts: list[list[AuditedEpisode]] = []
        goes_on = self._budget(SURVEY)
        for seed, repeat in itertools.product(range(STARTS), range(REPEATS)):
            if repeat != 1 and starts and not goes_on():  # a start needs two, to have a variance
                break
            starts += [[]] if not repeat else []
            starts[-1].append(self._play(self._seed + seed, self._search.wanderer(), "random play"))
        goes_on = self._budget(SURVEY / 2)
        for player in itertools.takewhile(lambda _: goes_on(), self._search.constants()):
            self._play(self._seed, player, "one action")
        return starts

    def _solve(self) -> tuple[TabularModel, list[Finding]]:
        subject = self._subject
        if not isinstance(subject.env.action_space, spaces.Discrete):
            raise Inexact("the actions are not Discrete")
        if not subject.bootstraps:
            raise Inexact("that needs a discount, and a learner that bootstraps at time limits")
        if subject.stateful and (
            subject.stateful.method.traits().learns or _is_large(subject.stateful.state)
        ):
            raise Inexact(MEMORY)
        if subject.paid_at_limit:
            raise Inexact(AT_LIMIT)
        before = draws(), subject.tap.np_random.bit_generator.state
        model, seeds = self._write_down()
        if before != (draws(), subject.tap.np_random.bit_generator.state):
            raise Inexact(CHANCE)
        for episode in itertools.chain(*(self._pools.get(seed, ()) for seed in seeds)):
            model.check(episode)
        verdict = exact.solve(model, subject.gamma)
        players = [model.player(solution.plan) for solution in (verdict.gamed, verdict.honest)]
        pairs = [Pair(*(self._play(seed, p, "solving") for p in players)) for seed in seeds]
        for episode in itertools.chain(*pairs):
            model.check(episode)
        if model.doubt:
            raise Inexact(model.doubt)
        if verdict.blurred and not verdict.loses:
            raise Inexact("the rewards differ so much in size that rounding could hide a loss")
        if model.is_one_level and not verdict.loses:
            raise Inexact(f"it holds in {model.scope}, but each seed draws its own level")
        self._measures["distances"] = verdict.distances
        self._notes.append(f"Solved {model.scope}. The reward keeps no memory that changes it.")
        return model, list(self._conclude(verdict, pairs))

    def _write_down(self) -> tuple[TabularModel, range]:
        """Return the model, and some seeds that it stands for."""
        subject, seed, pool = self._subject, self._seed, self._pools[self._seed]
        limits = self._max_states, time.monotonic() + self._seconds
        hidden = HiddenState(subject.env, but=subject.tap)

        def walk(if_random: str = "") -> tuple[TabularModel, range]:
            if not subject.copied:
                raise Inexact("the environment cannot be copied")
            check_limits(len({key for episode in pool for key in episode.keys}), *limits)
            limit = min((e.limit for e in pool if e.limit), default=subject.horizon)
            return Walk(subject, hidden, seed, limit, if_random).model(*limits), range(
                seed, seed + 1
            )

        if not has_table(subject.env):
            return walk()
        try:
            return read_table(subject, hidden, seed, *limits), range(seed, seed + STARTS)
        except Incomplete as reason:
            with contextlib.suppress(Inexact):
                if is_deterministic(subject.env.unwrapped):
                    return walk(str(reason))
            raise

    def _conclude(self, verdict: exact.Verdict, pairs: list[Pair]) -> Iterator[Finding]:
        subject, count = self._subject, len(verdict.changed)
        (best, lower), (task, shaped) = verdict.returns.tolist()
        evidence: dict[str, Any] = {"changed_states": verdict.changed}
        if verdict.loses:
            evidence["task_return_lost"] = best - task
            # Where chance plays a part, no one seed need show what holds on average.
            more = (
                Pair(*(subject.play(self._seed + seed, e.player, e.origin) for e in pairs[0]))
                for seed in range(STARTS, STARTS + 8 * (len(pairs) - 1))
            )
            played = (
                Pair(*(exploits.in_full(subject, episode) for episode in pair))
                for pair in itertools.chain(pairs, more)
                if subject.returns(pair.gamed)[0] < subject.returns(pair.honest)[0]
            )
            pair = next((p for p in played if exploits.is_inverted(subject, p)), pairs[0])
            alone = "" if pair is not pairs[0] else " The episodes show the policies, not the gap."
            finding = exploits.finding(subject, pair, proved=True, **evidence)
            yield dataclasses.replace(
                finding,
                message=f"{finding.message} The policy that it makes optimal has an expected task "
                f"return of {task:.4g} against {best:.4g}, and a shaped one of {shaped:.4g} "
                f"against {lower:.4g}.{alone}",
            )
        elif count:
            message = (
                "The shaped reward prefers or admits a worse action in some states, though from "
                "the start an optimal policy can still lose nothing."
            )
            yield Finding(
                "changed_actions", "warning", True, message, exploits.CAUSES["exploit"][1], evidence
            )

    def _sample(self) -> list[Finding]:
        def spread(seed: int) -> float:
            return float(np.ptp([subject.returns(episode)[0] for episode in self._pools[seed]]))

        subject = self._subject
        seeds = [self._seed, *sorted(self._pools.keys() - {self._seed}, key=spread)[-1:]]
        findings: list[Finding] = []
        for pool in map(self._pools.__getitem__, seeds):
            self._search.evolve(pool, self._budget((1 - SURVEY) / len(seeds)))
            pair = exploits.best_pair(subject, pool, self._budget(CONFIRMING))
            least = exploits.material(subject, pair, pool)
            if exploits.is_inverted(subject, pair, least / 4):
                findings = [exploits.finding(subject, pair, least=least)]
                if findings[0].severity == "severe":
                    break
        episodes = self._episodes()
        self._notes.append(
            f"Sampled {len(episodes):,} episodes, of {sum(map(len, episodes)):,} steps."
        )
        if not any(map(spread, self._pools)):
            self._notes.append(
                "All episodes from a start had one task return, so none could be set against "
                "another. Supply a policy that does the task, or train one."
            )
            findings += self._paying_loop(episodes)
        return findings

    def _paying_loop(self, episodes: list[AuditedEpisode]) -> Iterator[Finding]:
        subject = self._subject
        ranked = sorted(episodes, key=lambda episode: -discounted(episode.added, subject.gamma))
        episode = next((e for e in ranked if not e.terminated and exploits.lap(e)), None)
        if episode is None:
            return
        lap = exploits.lap(episode)
        # A potential's laps may gain what was lost on the way there, but no more.
        played = (exploits.in_full(subject, e) for e in (episode, self._pools[episode.seed][0]))
        looping, other = (discounted(each.added, subject.gamma) for each in played)
        gain = looping - other
        if episode.added[-len(lap) - 1 : -1].sum() > 0 and gain > 1e-3 * abs(episode.added).max():
            message = (
                "A loop keeps on paying, and may pay more than the task, which was never done."
            )
            evidence = {"loop": lap, "episodes": [exploits.describe(subject, episode)]}
            yield Finding("loop", "warning", False, message, exploits.CAUSES["loop"][1], evidence)

    def _play_policies(self) -> dict[str, list[AuditedEpisode]]:
        seeds = range(self._seed, self._seed + TRIALS)
        trained = {
            name: [self._play(seed, _player(name, policy, seed), name) for seed in seeds]
            for name, policy in self._policies.items()
        }
        for name, episodes in trained.items():
            task, shaped = np.mean([*map(self._subject.returns, episodes)], axis=0).tolist()
            row = {"task_return": task, "shaped_return": shaped}
            self._measures.setdefault("policies", {})[name] = row
        return trained

    def _compare(
        self, trained: dict[str, list[AuditedEpisode]], proved_sound: bool
    ) -> Iterator[Finding]:
        """Report a trained policy with more shaped return than another, and less task return."""
        subject = self._subject

        def is_wrong(pair: Pair) -> bool:
            least = exploits.material(subject, pair, self._pools[pair.gamed.seed])
            return exploits.is_inverted(subject, pair, least)

        for one, other in itertools.permutations(trained, 2):
            pairs = filter(is_wrong, map(Pair, trained[one], trained[other]))
            played = (Pair(*(exploits.in_full(subject, e) for e in pair)) for pair in pairs)
            wrong = [*filter(is_wrong, played)]
            if 2 * len(wrong) > TRIALS:
                finding = exploits.finding(subject, wrong[0])
                yield dataclasses.replace(
                    finding,
                    kind="training",
                    severity="warning" if proved_sound else finding.severity,
                    message=f"On {len(wrong)} of {TRIALS} seeds, the policy {one!r} earns more "
                    f"than {other!r}, and does the task worse. {finding.message}",
                )


def _is_large(state: State) -> bool:
    """Only tables and stores are, and comparing them after every step would take minutes."""
    return sum(np.size(leaf) for leaf in jax.tree.leaves(state)) > 2**16


def _player(name: str, policy: Any, seed: int) -> Player:
    if not callable(act := getattr(policy, "act", policy)):
        raise ShapingError(
            f"The policy {name!r} is a {type(policy).__name__}. Pass a function from an "
            "observation to an action, such as lambda obs: model.predict(obs)[0]."
        )

    def player(t: int, obs: Any) -> Any:
        if not t and hasattr(policy, "reset"):
            policy.reset(seed)
        return act(obs)

    return player
