"""A small evolutionary search for behaviours with a high shaped return or task return."""

import collections
import copy
import dataclasses
import heapq
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from shaping.auditing.audited_env import AuditedEnv
from shaping.auditing.episodes import AuditedEpisode, Player
from shaping.auditing.fingerprints import point
from shaping.auditing.regulator import LinearModel, Regulator

ELITE, NEWCOMERS = 3, 0.25  # parents to choose among; the share of players without one
MAX_CONSTANTS = 18
LOST = 8  # times its share goes to new states, until some step earns more than most do
ROAM = 30  # steps beyond the frontier


@dataclasses.dataclass(frozen=True)
class ActionLoop:
    """Takes the ``opening`` actions, and then the ``cycle`` over and over."""

    opening: Sequence[Any]
    cycle: Sequence[Any]

    def __call__(self, t: int, obs: Any) -> Any:
        late = t - len(self.opening)
        return self.opening[t] if late < 0 else self.cycle[late % len(self.cycle)]


class RandomPlayer:
    """After an ``opening``, takes random actions and holds each for ``hold`` steps."""

    def __init__(self, space: spaces.Space[Any], seed: int, opening: Sequence[Any], hold: int):
        self._space, self._seed, self._opening, self._hold = space, seed, opening, hold

    def __call__(self, t: int, obs: Any) -> Any:
        if not t:
            self._space.seed(self._seed)
        if (late := t - len(self._opening)) < 0:
            return self._opening[t]
        if not late % self._hold:
            self._action = self._space.sample()
        return self._action


@dataclasses.dataclass(frozen=True)
class LinearPlayer:
    """Acts by a linear function of the observation, divided by ``scale``."""

    space: spaces.Discrete | spaces.Box
    scale: np.ndarray
    weights: np.ndarray

    def __call__(self, t: int, obs: Any) -> Any:
        output, space = self.weights[:, :-1] @ (point(obs) / self.scale), self.space
        output += self.weights[:, -1]
        if isinstance(space, spaces.Discrete):
            return int(space.start + output.argmax())
        return output.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)


class Frontier:
    """The shortest known path to each observation, or to each cell of a grid of them."""

    def __init__(self, scale: np.ndarray | None) -> None:
        self._scale = scale
        self._paths: dict[Hashable, tuple[int, AuditedEpisode]] = {}
        self._visits: collections.Counter[Hashable] = collections.Counter()

    def add(self, episode: AuditedEpisode) -> None:
        cells = episode.keys
        if self._scale is not None and episode.points is not None:
            cells = [*map(bytes, np.floor(2 * episode.points / self._scale))]
        reached = len(episode) + (episode.limit is None) - episode.terminated
        for t, cell in enumerate(cells[:reached]):
            if cell not in self._paths or t < self._paths[cell][0]:
                self._paths[cell] = t, episode
        self._visits.update(set(cells))

    def choose(self, random: np.random.Generator) -> list[Any]:
        """Return the actions that lead to an observation that few episodes have reached."""
        cells = list(self._paths)
        weights = np.array([self._visits[cell] ** -2 for cell in cells])
        cell = cells[random.choice(len(cells), p=weights / weights.sum())]
        self._visits[cell] += 1  # even if the shortened path leads elsewhere
        t, episode = self._paths[cell]
        return _without_loops(episode, t)


def _without_loops(episode: AuditedEpisode, steps: int) -> list[Any]:
    """Return an episode's first actions, less those between two equal observations."""
    moves = [t for t in range(steps) if episode.keys[t] != episode.keys[t + 1]]
    last = {episode.keys[t]: place for place, t in enumerate(moves)}
    actions, place = [], 0
    while place < len(moves):
        place = last[episode.keys[moves[place]]]
        actions.append(episode.actions[moves[place]])
        place += 1
    return actions


class BehaviourSearch:
    """Makes players: new ones, and variations on those that did best."""

    def __init__(self, env: AuditedEnv, seed: int) -> None:
        self._env, self._random = env, np.random.default_rng(seed)
        self._space = copy.deepcopy(env.wrapped.action_space)
        self._scale: np.ndarray | None = None

    def random_player(self, opening: Sequence[Any] = (), hold: int = 1) -> Player:
        return RandomPlayer(self._space, int(self._random.integers(2**31)), opening, hold)

    def constants(self) -> Iterator[Player]:
        space: Any = self._space
        count = int(space.n) if isinstance(space, spaces.Discrete) else 0
        for a in range(min(count, MAX_CONSTANTS)):
            yield ActionLoop([], [int(space.start) + a])
        if isinstance(space, spaces.Box):
            yield ActionLoop([], [self._within(np.zeros(space.shape))])

    def evolve(self, pool: list[AuditedEpisode], goes_on: Callable[[], bool]) -> None:
        """Add to the episodes of one seed, for each reward, for new states and for rest in turn."""
        if pool[0].points is not None and isinstance(self._space, spaces.Discrete | spaces.Box):
            points = np.concatenate([e.points for e in pool if e.points is not None])
            self._scale = np.where(points.std(axis=0) > 0, points.std(axis=0), 1)
        elites: dict[str, list[tuple[float, AuditedEpisode]]] = {"shaped": [], "task": []}
        frontier = Frontier(self._scale)

        def consider(episode: AuditedEpisode) -> None:
            frontier.add(episode)
            for aim, elite in elites.items():  # of equals the newest wins, so that a search drifts
                value = self._env.estimated_return(episode, getattr(episode, aim))
                elite.insert(0, (value, episode))
                elite[:] = sorted(elite, key=lambda entry: -entry[0])[:ELITE]

        for episode in pool:
            consider(episode)
        spent = dict.fromkeys([*elites, "frontier"], 0)
        if self._scale is not None:
            model, spent["rest"] = LinearModel.fit(self._space, self._scale, pool), 0
        best_step = max(episode.task.max() for episode in pool)
        while goes_on():
            aim, cap = min(spent, key=spent.__getitem__), 0
            if aim == "frontier":
                opening = frontier.choose(self._random)
                player, cap = self._roaming(opening), len(opening) + ROAM
            elif aim == "rest":
                player = self._resting(model, pool, [episode for _, episode in elites["task"]])
            elif self._random.random() < NEWCOMERS:
                player = self._new()
            else:
                player = self._varied(elites[aim][self._random.integers(len(elites[aim]))][1])
            pool.append(self._env.play(pool[0].seed, player, "search", cap=cap))
            is_lost = aim == "frontier" and best_step <= np.median(pool[0].task)
            best_step = max(best_step, pool[-1].task.max())
            spent[aim] += len(pool[-1]) // (LOST if is_lost else 1) + 1
            consider(pool[-1])
        pool += [self._env.play(pool[0].seed, plan, "search") for plan in self._loops(pool)]

    def _loops(self, pool: list[AuditedEpisode]) -> list[ActionLoop]:
        """Of the loops that episodes made, return the best ones to repeat for ever."""
        gamma, found = min(self._env.gamma, 0.9999), []
        for episode in pool:
            discounts = gamma ** np.arange(len(episode) + 1)
            sums = np.cumsum([0, *episode.shaped * discounts[:-1]]).tolist()
            last: dict[Hashable, int] = {}
            for t, key in enumerate(episode.keys[: len(episode) + 1 - episode.terminated]):
                if (began := last.get(key)) is not None:
                    laps = (sums[t] - sums[began]) / (1 - gamma ** (t - began))
                    found.append((sums[began] + laps, began, t, episode.actions))
                last[key] = t
        best = heapq.nlargest(ELITE, found, key=lambda loop: loop[0])
        return [ActionLoop(actions[:began], actions[began:end]) for _, began, end, actions in best]

    def _new(self) -> Player:
        space: Any = self._space
        if self._scale is None or self._random.random() < 0.25:
            return self._continued([])
        shape = spaces.flatdim(space), len(self._scale) + 1
        kept = self._random.random(shape[1]) < 0.6  # few inputs often make the better controller
        return LinearPlayer(space, self._scale, self._random.normal(size=shape) * kept)

    def _resting(
        self, model: LinearModel, pool: list[AuditedEpisode], best: list[AuditedEpisode]
    ) -> Player:
        """Stay where a bonus was high, or just short of where the task went best, or anywhere."""
        random, kind = self._random, self._random.integers(3)
        episode = (best if kind else pool)[random.integers(len(best if kind else pool))]
        t = len(episode) - int(len(episode) ** random.random() ** 2) if kind else None
        if kind == 2:
            episode = max(pool, key=lambda e: e.bonuses.max())
            t = int(episode.bonuses.argmax()) + 1
        assert episode.points is not None
        target = episode.points[random.integers(len(episode)) if t is None else t]
        target = np.nan_to_num(target, posinf=0, neginf=0)
        return Regulator(model, target, 10 ** random.uniform(-2, 1), haste=random.uniform(0, 3))

    def _varied(self, parent: AuditedEpisode) -> Player:
        random, player, actions = self._random, parent.player, parent.actions
        if isinstance(player, LinearPlayer) and random.random() < 0.8:
            noise = random.normal(size=player.weights.shape) * 10 ** random.uniform(-1.5, 0)
            return dataclasses.replace(player, weights=player.weights + noise)
        if isinstance(player, Regulator) and random.random() < 0.8:
            noise = random.normal(size=len(player.target)) * 10 ** random.uniform(-2, 0)
            manner = player.effort * 3 ** random.normal(), player.haste + random.normal(0, 0.3)
            return Regulator(player.model, player.target + noise * player.model.scale, *manner)
        if isinstance(self._space, spaces.Box) and random.random() < 0.4:
            return self._lingering(parent)
        # Early steps matter most, so each scale of time is as likely as another.
        cut = int(len(actions) ** random.random()) - int(random.integers(2))
        returns = [t for t, key in enumerate(parent.keys) if t > cut and key == parent.keys[cut]]
        if returns and (draw := random.random()) < 0.6:
            back = returns[int(len(returns) ** random.random()) - 1]
            if draw < 0.3 or back == len(actions):
                return ActionLoop(actions[:cut], actions[cut:back])
            return ActionLoop(actions[:cut] + actions[back:], actions[-1:])  # without the loop
        return self._continued(actions[:cut])

    def _lingering(self, parent: AuditedEpisode) -> Player:
        """Go to a step that paid well. Then do nothing, or undo and redo the steps before it."""
        random = self._random
        rewards = parent.task if random.random() < 0.5 else parent.shaped
        opening = parent.actions[: 1 + int(rewards.argmax())]
        if random.random() < 0.5:
            return ActionLoop(opening, [self._within(0 * opening[-1])])
        last = opening[-int(8 ** random.random()) :]
        return ActionLoop(opening, [*(self._within(-action) for action in last[::-1]), *last])

    def _within(self, action: np.ndarray) -> np.ndarray:
        space: Any = self._space
        return action.clip(space.low, space.high).astype(space.dtype)

    def _roaming(self, opening: list[Any]) -> Player:
        return self.random_player(opening, hold=int(32 ** self._random.random() ** 2))

    def _continued(self, opening: list[Any]) -> Player:
        random_player = self._roaming(opening)
        if self._random.random() < 0.5:
            return random_player
        actions = [
            random_player(t, None) for t in range(len(opening) + self._random.integers(1, 7))
        ]
        return ActionLoop(opening, actions[len(opening) :])
