"""The steps of an audit, in order, and what each step concludes."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from shaping.auditing import exact, exploits, potentials, signals
from shaping.auditing.audited_env import AuditedEnv
from shaping.auditing.enumeration import StateEnumerator
from shaping.auditing.episodes import AuditedEpisode, Pair, Player, as_evidence, task_range
from shaping.auditing.errors import AT_LIMIT, MEMORY, RANDOM, Incomplete, Inexact
from shaping.auditing.findings import Finding
from shaping.auditing.hidden_state import HiddenState, global_rng_state, rng_state
from shaping.auditing.model import TabularModel, check_limits
from shaping.auditing.potentials import PotentialFit
from shaping.auditing.report import AuditReport
from shaping.auditing.search import BehaviourSearch
from shaping.auditing.settings import AuditSettings
from shaping.auditing.table import is_deterministic, read_table
from shaping.core.contract import State
from shaping.core.mdp import has_table
from shaping.utils.errors import ShapingError

STARTS, REPEATS, SURVEY = 16, 10, 0.25  # of random play, and its share of the samples
CONFIRMING = 0.2  # a further share, for the finalists of each start
TRIALS = 10  # episodes of a trained policy


class Auditor:
    def __init__(
        self, env: AuditedEnv, settings: AuditSettings, policies: Mapping[str, Any]
    ) -> None:
        self._env, self._settings, self._policies = env, settings, policies
        self._seed, self._search = settings.seed, BehaviourSearch(env, settings.seed)
        self._pools: dict[int, list[AuditedEpisode]] = {}  # all that was played, by seed
        self._notes: list[str] = []
        self._measures: dict[str, Any] = {}

    def report(self) -> AuditReport:
        env, note = self._env, self._notes.append
        if not env.copied:
            note("The environment cannot be copied, so the audit stepped the original.")
        if env.shared:
            note("The reward refers to the environment, so the audit stepped the original.")
        starts = self._play_randomly()
        env.probe(self._episodes())
        if not env.is_reproducible:
            note(
                "The environment ignores its seed, so episodes cannot be replayed. Draw its "
                "random numbers from self.np_random, after super().reset(seed=seed)."
            )
        self._measures["signals"] = table = signals.measure(starts)
        trained = self._play_policies()
        try:
            model, findings = self._solve()
        except Inexact as reason:
            note(f"Nothing is proved about the optimal policy, because {reason}.")
            model, findings = None, self._sample()
        findings += self._compare(trained, proved_sound=bool(model) and not findings)
        at_random = [*itertools.chain(*starts)]
        fit = PotentialFit.of_model(model) if model else PotentialFit.of_episodes(at_random)
        potential = fit.recognise(env.gamma) if fit else None
        findings += potentials.findings(env, potential, self._episodes(), bool(model))
        if not potential:
            findings += signals.findings(env, starts, self._pools[self._seed], table)
        shown = next((f.plotted[0].seed for f in findings if f.plotted), self._seed)
        spec, inner = env.original.spec, env.original.unwrapped
        return AuditReport(
            spec.id if spec else type(inner).__name__,
            _name_of(env),
            *(env.gamma, bool(model)),
            sorted(findings, key=lambda finding: finding.severity != "severe"),
            *(self._notes, self._measures),
            np.array([e.returns for e in self._pools.get(shown, self._pools[self._seed])]),
            env.original if env.copied else None,
        )

    def _episodes(self) -> list[AuditedEpisode]:
        return [*itertools.chain(*self._pools.values())]

    def _budget(self, share: float) -> Callable[[], bool]:
        """Return a function that says whether any of this share of the limits is left."""
        seconds, samples = self._settings.seconds, self._settings.samples
        steps, deadline = self._env.steps, time.monotonic() + share * seconds

        def goes_on() -> bool:
            if self._env.steps - steps >= share * samples:
                return False
            note = f"Sampling was cut short at seconds={seconds:g}, so a rerun may differ."
            if (late := time.monotonic() > deadline) and note not in self._notes:
                self._notes.append(note)
            return not late

        return goes_on

    def _play(self, seed: int, player: Player, origin: str) -> AuditedEpisode:
        episode = self._env.play(seed, player, origin)
        self._pools.setdefault(seed, []).append(episode)
        return episode

    def _play_randomly(self) -> list[list[AuditedEpisode]]:
        """Return several random episodes from each start state."""
        random_player = self._search.random_player
        self._play(self._seed, random_player(), "random play")  # which also compiles
        starts: list[list[AuditedEpisode]] = []
        goes_on = self._budget(SURVEY)
        for seed, repeat in itertools.product(range(STARTS), range(REPEATS)):
            if repeat != 1 and starts and not goes_on():  # a start needs two, to have a variance
                break
            starts += [[]] if not repeat else []
            starts[-1].append(self._play(self._seed + seed, random_player(), "random play"))
        goes_on = self._budget(SURVEY / 2)
        for player in itertools.takewhile(lambda _: goes_on(), self._search.constants()):
            self._play(self._seed, player, "one action")
        return starts

    def _solve(self) -> tuple[TabularModel, list[Finding]]:
        env = self._env
        if not isinstance(env.wrapped.action_space, spaces.Discrete):
            raise Inexact("the actions are not Discrete")
        if not env.bootstraps:
            raise Inexact("a proof needs a discount below 1, and an agent that bootstraps")
        if env.shaper and (env.shaper.method.traits().learns or _is_large(env.shaper.state)):
            raise Inexact(MEMORY)
        if env.differs_at_limit:
            raise Inexact(AT_LIMIT)
        before = global_rng_state(), rng_state(env.recorder)
        model, seeds = self._build_model()
        if before != (global_rng_state(), rng_state(env.recorder)):
            raise Inexact(RANDOM)
        for episode in itertools.chain(*(self._pools.get(seed, ()) for seed in seeds)):
            model.check(episode)
        verdict = exact.solve(model, env.gamma)
        players = [model.player(solution.plan) for solution in (verdict.gamed, verdict.honest)]
        pairs = [Pair(*(self._play(seed, p, "solving") for p in players)) for seed in seeds]
        for episode in itertools.chain(*pairs):
            model.check(episode)
        if model.doubt:
            raise Inexact(model.doubt)
        if verdict.blurred and not verdict.loses:
            raise Inexact("the rewards differ so much in size that rounding could hide a loss")
        if model.is_one_level and not verdict.loses:
            raise Inexact(f"the audit solved {model.scope}, but each seed draws its own level")
        self._measures["distances"] = verdict.distances
        self._notes.append(f"Solved {model.scope}. The reward does not depend on earlier steps.")
        return model, list(self._conclude(verdict, pairs))

    def _build_model(self) -> tuple[TabularModel, range]:
        """Return the model, and some seeds that it holds for."""
        env, seed, pool = self._env, self._seed, self._pools[self._seed]
        limits = self._settings.max_states, time.monotonic() + self._settings.seconds
        hidden = HiddenState(env.wrapped, but=env.recorder)

        def enumerate_states(if_random: str = "") -> tuple[TabularModel, range]:
            if not env.copied:
                raise Inexact("the environment cannot be copied")
            check_limits(len({key for episode in pool for key in episode.keys}), *limits)
            limit = min((e.limit for e in pool if e.limit), default=env.horizon)
            enumerator = StateEnumerator(env, hidden, seed, limit, if_random)
            return enumerator.model(*limits), range(seed, seed + 1)

        if not has_table(env.wrapped):
            return enumerate_states()
        try:
            return read_table(env, hidden, seed, *limits), range(seed, seed + STARTS)
        except Incomplete as reason:
            with contextlib.suppress(Inexact):
                if is_deterministic(env.wrapped.unwrapped):
                    return enumerate_states(str(reason))
            raise

    def _conclude(self, verdict: exact.Verdict, pairs: list[Pair]) -> Iterator[Finding]:
        env, ((best, lower), (task, shaped)) = self._env, verdict.returns.tolist()
        evidence: dict[str, Any] = {"changed_states": verdict.changed}
        if verdict.loses:
            evidence["task_return_lost"] = best - task
            # In a random task, a single seed need not show what holds on average.
            more = (
                Pair(*(env.play(self._seed + seed, e.player, e.origin) for e in pairs[0]))
                for seed in range(STARTS, STARTS + 8 * (len(pairs) - 1))
            )
            losing = (pair for pair in itertools.chain(pairs, more) if pair.task_loss > 0)
            played = (pair.map(env.replay_in_full) for pair in losing)
            shown = next(filter(Pair.is_inverted, played), None)
            finding = exploits.finding(env, shown or pairs[0], proved=True, **evidence)
            unseen = " The episodes below show both policies, but not the gap between the averages."
            yield dataclasses.replace(
                finding,
                message=f"{finding.message} The best policy for the shaped reward has an expected "
                f"task return of {task:.4g} and shaped return of {shaped:.4g}. The best policy for "
                f"the task has {best:.4g} and {lower:.4g}.{'' if shown else unseen}",
            )
        elif verdict.changed:
            message = (
                "In some states, an action that is worse for the task is optimal for the shaped "
                "reward. From the start state, an optimal policy can still avoid any loss."
            )
            remedy = exploits.remedy("exploit")
            yield Finding("changed_actions", "warning", True, message, remedy, evidence)

    def _sample(self) -> list[Finding]:
        env, pools, findings = self._env, self._pools, list[Finding]()
        others = sorted(pools.keys() - {self._seed}, key=lambda seed: task_range(pools[seed]))
        seeds = [self._seed, *others[-1:]]
        for seed in seeds:
            seed = seed if any(map(task_range, pools.values())) else self._seed  # go on exploring
            self._search.evolve(pools[seed], self._budget((1 - SURVEY) / len(seeds)))
            pair = exploits.best_pair(env, pools[seed], self._budget(CONFIRMING))
            min_loss = exploits.severe_loss(pair, pools[seed])
            if pair.is_inverted(min_loss / 4):
                findings = [exploits.finding(env, pair, min_loss=min_loss)]
                if findings[0].severity == "severe":
                    break
        lengths = [*map(len, self._episodes())]
        self._notes.append(f"Sampled {len(lengths):,} episodes, with {sum(lengths):,} steps.")
        if not any(map(task_range, pools.values())):
            self._notes.append(
                "All episodes from the same start had the same task return, so none could be "
                "compared. Supply a policy that does the task, or train one."
            )
            findings += self._rewarded_loop()
        return findings

    def _rewarded_loop(self) -> Iterator[Finding]:
        ranked = sorted(self._episodes(), key=lambda e: -e.discounted(e.bonuses))
        episode = next((e for e in ranked if not e.terminated and e.loop), None)
        if episode is None:
            return
        # Under a potential, the loop can regain what was lost on the way there, but no more.
        played = map(self._env.replay_in_full, (episode, self._pools[episode.seed][0]))
        looping, other = (each.discounted(each.bonuses) for each in played)
        last_lap = episode.bonuses[-len(episode.loop) - 1 : -1]
        if last_lap.sum() > 0 and looping - other > 1e-3 * abs(episode.bonuses).max():
            message = (
                "A loop of actions earns a bonus every time. The audit never completed the task, "
                "so it cannot tell whether the loop gets more reward than the task would."
            )
            evidence = {"loop": episode.loop} | as_evidence([episode])
            yield Finding("loop", "warning", False, message, exploits.remedy("loop"), evidence)

    def _play_policies(self) -> dict[str, list[AuditedEpisode]]:
        trained, seeds = {}, range(self._seed, self._seed + TRIALS)
        for name, policy in self._policies.items():
            trained[name] = [self._play(seed, _player(name, policy, seed), name) for seed in seeds]
            task, shaped = np.mean([episode.returns for episode in trained[name]], axis=0).tolist()
            row = {"task_return": task, "shaped_return": shaped}
            self._measures.setdefault("policies", {})[name] = row
        return trained

    def _compare(
        self, trained: dict[str, list[AuditedEpisode]], proved_sound: bool
    ) -> Iterator[Finding]:
        """Report a trained policy with more shaped return than another, and less task return."""

        def is_wrong(pair: Pair) -> bool:
            return pair.is_inverted(exploits.severe_loss(pair, self._pools[pair.gamed.seed]))

        for one, other in itertools.permutations(trained, 2):
            pairs = filter(is_wrong, map(Pair, trained[one], trained[other]))
            wrong = [*filter(is_wrong, (pair.map(self._env.replay_in_full) for pair in pairs))]
            if 2 * len(wrong) > TRIALS:
                finding = exploits.finding(self._env, wrong[0])
                yield dataclasses.replace(
                    finding,
                    kind="training",
                    severity="warning" if proved_sound else finding.severity,
                    message=f"On {len(wrong)} of {TRIALS} seeds, the policy {one!r} has a higher "
                    f"shaped return and a lower task return than {other!r}. {finding.message}",
                )


def _name_of(env: AuditedEnv) -> str:
    if not env.traits:
        return type(env.wrapped).__name__
    return "+".join(env.traits.summands) if env.traits.summands else env.traits.stored_as


def _is_large(state: State) -> bool:
    """Whether it holds a table or a store, which would take minutes to compare at every step."""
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
