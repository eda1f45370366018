"""The environment under audit, with both of its rewards, and the episodes played in it."""

import contextlib
import copy
import dataclasses
import math
import tempfile
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import gymnasium as gym
import numpy as np

from shaping.auditing.fingerprints import fingerprint
from shaping.auditing.hidden_state import HiddenState, layers_of
from shaping.core.contract import Shaper
from shaping.registry import make
from shaping.runtime.bound_shaper import check_finite
from shaping.runtime.stateful_shaper import StatefulShaper
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import Encoding
from shaping.wrappers import refuse_shaped
from shaping.wrappers.single import ShapedEnv
from shaping.wrappers.step_shaper import Options

NEGLIGIBLE = 1e-4  # a discount, past which no episode is followed
MAX_HORIZON = 10_000
PROBES = 8
MAX_POINT = 64  # numbers in an observation that is kept

Env: TypeAlias = gym.Env[Any, Any]
Reward: TypeAlias = Shaper | str | StatefulShaper | Callable[[Env], Env]
Player: TypeAlias = Callable[[int, Any], Any]  # from the step's number and its observation


class AuditedStep(NamedTuple):
    obs: Any
    task: float
    shaped: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class AuditedEpisode:
    """What ``player`` did, after ``reset(seed=seed)``.

    Attributes:
        origin: How it was found.
        keys, points: Each observation's fingerprint and, if it is a few numbers, those.
        limit: The number of the step at which the time limit fell, if it did.
    """

    seed: int
    player: Player
    origin: str
    actions: list[Any]
    keys: list[Hashable]
    points: np.ndarray | None
    captions: list[Any]
    task: np.ndarray
    shaped: np.ndarray
    streams: dict[str, np.ndarray]
    terminated: bool
    limit: int | None

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def added(self) -> np.ndarray:
        return self.shaped - self.task


def discounted(rewards: np.ndarray, gamma: float) -> float:
    return float(rewards @ gamma ** np.arange(len(rewards)))


class Tap(gym.Wrapper[Any, Any, Any, Any]):
    """Lies under the reward. It notes what the task paid, and can hide or feign the time limit."""

    paid, cut, lifted, feigned = 0.0, False, False, False

    def __init__(self, env: Env, seed: int) -> None:
        super().__init__(env)
        self._lots = np.random.default_rng(seed)

    @property  # type: ignore[misc]
    def np_random(self) -> np.random.Generator:
        """A reward's noise must differ between replays, or its luck would pass for an exploit."""
        return self._lots

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, self.cut, info = self.env.step(action)
        self.paid += float(reward)
        if self.cut and self.lifted:
            layer = self.env
            while isinstance(layer, gym.Wrapper):
                if hasattr(layer, "needs_reset"):  # stable-baselines3's Monitor
                    layer.needs_reset = False
                layer = layer.env
        return obs, reward, terminated, self.feigned or (self.cut and not self.lifted), info

    def close(self) -> None:
        """The environment may be the user's own."""


class AuditedEnv(contextlib.ExitStack):
    """A copy of the user's environment where there can be one, wrapped afresh.

    Attributes:
        copied: Whether the environment could be copied.
        shared: Whether the reward holds a part of the original, which is then played itself.
        has_time_limit: Whether an episode can be truncated, as far as it has seen.
        horizon: How many steps of an episode count.
        driver: That of our own wrapper, if the reward uses it.
        steps: How many it has played.
        repeats: Whether a seed and actions decide an episode, as far as ``probe`` saw.
        paid_at_limit: An episode whose last step was paid otherwise for being at the time limit.
    """

    def __init__(
        self,
        env: Env,
        reward: Reward,
        gamma: float,
        task_weight: float,
        bootstraps: bool,
        seed: int,
        encoding: Callable[[gym.Space[Any]], Encoding],
    ) -> None:
        super().__init__()
        refuse_shaped(env, "Pass the environment unshaped, and its .shaper as the reward.")
        self.gamma, self.steps, self.repeats = gamma, 0, True
        self.paid_at_limit: AuditedEpisode | None = None
        self.horizon = MAX_HORIZON
        if gamma**MAX_HORIZON < NEGLIGIBLE:
            self.horizon = max(math.ceil(math.log(NEGLIGIBLE, gamma)), 100)
        self.bootstraps = bootstraps and gamma < 1
        self.original, self.copied = env, True
        self.has_time_limit = any(isinstance(e, gym.wrappers.TimeLimit) for e in layers_of(env))
        try:
            env = self.enter_context(copy.deepcopy(env))
        except Exception:  # the user's class decides how it refuses
            self.copied = False
        # A reward that reads the original would see it standing still while a copy is played.
        self.shared = self.copied and HiddenState(env).reaches(self.original, reward)
        env = self.original if self.shared else env
        self.tap = Tap(env, seed)
        options = Options(gamma, task_weight, seed, self.bootstraps, 128)
        self.env = self.enter_context(_wrapped(self.tap, reward, options, encoding))
        shaper = (
            self.env.get_wrapper_attr("shaper") if self.env.has_wrapper_attr("shaper") else None
        )
        self.stateful = shaper if isinstance(shaper, StatefulShaper) else None
        self.name = (
            self.stateful.method.traits().stored_as if self.stateful else type(self.env).__name__
        )

    def __enter__(self) -> Self:
        return self

    def reset(self, seed: int, lifted: bool = False) -> Any:
        self.tap.lifted, self.tap.cut = lifted, False
        return self.env.reset(seed=seed)[0]

    def step(self, action: Any, at_limit: bool = False) -> AuditedStep:
        """Take a step. ``at_limit`` tells the reward that the time limit falls on it."""
        self.tap.paid, self.tap.feigned = 0.0, at_limit
        obs, shaped, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if not math.isfinite(self.tap.paid + float(shaped)):
            check_finite("In the audit, a reward", self.tap.paid + float(shaped), self.steps)
        cut = bool(truncated or self.tap.cut)
        self.has_time_limit |= cut
        return AuditedStep(obs, self.tap.paid, float(shaped), bool(terminated), cut, info)

    def play(
        self, seed: int, player: Player, origin: str, lifted: bool = False, cap: int | None = None
    ) -> AuditedEpisode:
        """Play to the end, or if ``lifted`` past the time limit, for at most ``cap`` steps."""
        obs, limit = self.reset(seed, lifted), None
        small = isinstance(obs, np.ndarray) and obs.size <= MAX_POINT
        keys, points, actions, rows = [fingerprint(obs)], [np.array(obs)] if small else [], [], []
        for t in range(cap or self.horizon):
            actions.append(player(t, obs))
            obs, task, shaped, terminated, truncated, info = self.step(actions[-1])
            keys.append(fingerprint(obs))
            points += [np.array(obs)] if small else []
            streams = info.get("shaping") if self.stateful else None
            rows.append((task, shaped, info.get("caption"), streams or {"shaping": shaped - task}))
            if truncated and not terminated:
                limit = limit or t + 1
            if terminated or (truncated and not lifted):
                break
        tasks, shapeds, captions, parts = zip(*rows, strict=True)
        return AuditedEpisode(
            *(seed, player, origin, actions, keys),
            np.array(points, float).reshape(len(keys), -1) if small else None,
            *(list(captions), np.array(tasks), np.array(shapeds)),
            {name: np.array([part[name] for part in parts]) for name in parts[0]},
            *(terminated, limit),
        )

    def again(
        self, episode: AuditedEpisode, lifted: bool = False, cap: int | None = None
    ) -> AuditedEpisode:
        """Take the same actions, and after them those of the same player."""

        def player(t: int, obs: Any) -> Any:
            own = episode.player(t, obs)  # which may have a memory to keep up
            return episode.actions[t] if t < len(episode) else own

        return self.play(episode.seed, player, episode.origin, lifted, cap)

    def probe(self, episodes: Sequence[AuditedEpisode]) -> None:
        """Learn from some replays how far the environment and the reward can be relied on."""
        for episode in episodes[:PROBES]:
            keys = self.again(episode, cap=min(len(episode), 50)).keys
            self.repeats &= keys == episode.keys[: len(keys)]
        cuts = {episode.keys[-1]: episode for episode in episodes if episode.limit}
        for cut in [*cuts.values()][: 3 * (self.bootstraps and self.repeats)]:
            plain, lifted, once_more = (
                self.again(cut, lift, len(cut)).shaped[-1] for lift in (False, True, False)
            )
            if plain == once_more != lifted:
                self.paid_at_limit = cut

    def returns(self, episode: AuditedEpisode) -> tuple[float, float]:
        """Return the task's and the shaped one, both discounted."""
        return discounted(episode.task, self.gamma), discounted(episode.shaped, self.gamma)

    def is_settled(self, episode: AuditedEpisode) -> bool:
        """Whether the learner would add nothing to its returns."""
        ended = episode.terminated or (episode.limit is not None and not self.bootstraps)
        return ended or self.gamma ** len(episode) <= NEGLIGIBLE


def _wrapped(
    env: Env, reward: Reward, options: Options, encoding: Callable[[gym.Space[Any]], Encoding]
) -> Env:
    method = make(reward) if isinstance(reward, str) else reward
    method = method.method if isinstance(method, StatefulShaper) else method
    if not isinstance(method, Shaper):
        if not callable(method) or not isinstance(wrapped := method(env), gym.Env):
            raise ShapingError(
                f"audit got {reward!r}, which is no reward. Pass a shaper, a wrapper's class, or "
                "a function that takes an environment and returns it wrapped."
            )
        if wrapped.unwrapped is not env.unwrapped:
            raise ShapingError("The function made its own environment. Wrap the one that it gets.")
        return wrapped
    if stated := sorted({*method.traits().discounts}):  # a mismatch is a finding, not an error
        options = dataclasses.replace(options, gamma=None if stated[1:] else stated[0])
    shaped = ShapedEnv(env, method, options, encoding)
    if isinstance(reward, StatefulShaper):
        with tempfile.TemporaryDirectory() as folder:
            reward.save(Path(folder, "shaper.npz"))
            shaped.shaper.load(Path(folder, "shaper.npz"))
        shaped.shaper.freeze(reward.frozen)
    return shaped
