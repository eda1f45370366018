"""The environment under audit, which reports both the task reward and the shaped reward."""

import contextlib
import copy
import dataclasses
import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import gymnasium as gym
import numpy as np

from shaping.auditing.episodes import AuditedEpisode, Player
from shaping.auditing.fingerprints import fingerprint, point
from shaping.auditing.hidden_state import HiddenState, layers_of
from shaping.auditing.settings import AuditSettings
from shaping.core.combinators import Sum
from shaping.core.contract import Shaper
from shaping.core.shaper_wrapper import ShaperWrapper
from shaping.guards.weights import Anneal
from shaping.registry import make
from shaping.runtime.bound_shaper import check_finite
from shaping.runtime.stateful_shaper import StatefulShaper
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import Encoding
from shaping.wrappers import refuse_shaped
from shaping.wrappers.single import ShapedEnv
from shaping.wrappers.step_shaper import Options

NEGLIGIBLE = 1e-4  # no episode is followed once the discount has fallen this low
MAX_HORIZON = 10_000
PROBES = 8

Env: TypeAlias = gym.Env[Any, Any]
Reward: TypeAlias = Shaper | str | StatefulShaper | Callable[[Env], Env]
MakeEncoding: TypeAlias = Callable[[gym.Space[Any]], Encoding]


class AuditedStep(NamedTuple):
    obs: Any
    task: float
    shaped: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class TaskRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """Sits inside the reward's wrappers. It adds up the task reward, and controls truncation.

    Attributes:
        at_limit: Whether the task itself truncated the latest step.
        hides_limit, fakes_limit: Whether to suppress that truncation, or to report one anyway.
    """

    reward, at_limit, hides_limit, fakes_limit = 0.0, False, False, False

    def __init__(self, env: Env, seed: int) -> None:
        super().__init__(env)
        self._rng = np.random.default_rng(seed)

    @property  # type: ignore[misc]
    def np_random(self) -> np.random.Generator:
        """A reward's noise must differ between replays, or luck would look like an exploit."""
        return self._rng

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, self.at_limit, info = self.env.step(action)
        self.reward += float(reward)
        for layer in layers_of(self.env)[:-1] if self.at_limit and self.hides_limit else ():
            if hasattr(layer, "needs_reset"):  # stable-baselines3's Monitor
                layer.needs_reset = False
        truncated = self.fakes_limit or (self.at_limit and not self.hides_limit)
        return obs, reward, terminated, truncated, info

    def close(self) -> None:
        """Leave the environment open, since it may be the user's own."""


class AuditedEnv(contextlib.ExitStack):
    """The user's environment, or a copy of it if possible, newly wrapped in the reward.

    Attributes:
        shared: Whether the reward holds part of the original, which must then be stepped itself.
        has_time_limit: Whether an episode can be truncated, as far as the audit has seen.
        horizon: How many steps of an episode count.
        shaper: The ``.shaper`` of our own wrapper, if the reward uses that wrapper.
        is_reproducible: Whether a seed and actions determine an episode, as far as ``probe`` saw.
        is_stochastic: Whether a step has drawn from the environment's random numbers.
        differs_at_limit: An episode whose last reward changed because the time limit fell there.
    """

    def __init__(
        self, env: Env, reward: Reward, settings: AuditSettings, encoding: MakeEncoding
    ) -> None:
        super().__init__()
        refuse_shaped(env, "Pass the environment unshaped, and its .shaper as the reward.")
        self.gamma, self.steps, self.is_reproducible = settings.gamma, 0, True
        self.training_steps, self.is_stochastic, self._luck = settings.training_steps, False, 0
        self.differs_at_limit: AuditedEpisode | None = None
        self.horizon = MAX_HORIZON
        if self.gamma**MAX_HORIZON < NEGLIGIBLE:
            self.horizon = max(math.ceil(math.log(NEGLIGIBLE, self.gamma)), 100)
        self.bootstraps = settings.bootstraps and self.gamma < 1
        self.original, self.copied = env, True
        self.has_time_limit = any(isinstance(e, gym.wrappers.TimeLimit) for e in layers_of(env))
        try:
            env = self.enter_context(copy.deepcopy(env))
        except Exception:  # the user's class decides how it refuses
            self.copied = False
        # A reward that reads the original would see it standing still while a copy is stepped.
        self.shared = self.copied and HiddenState(env).reaches(self.original, reward)
        self.recorder = TaskRecorder(self.original if self.shared else env, settings.seed)
        options = Options(self.gamma, settings.task_weight, settings.seed, self.bootstraps, 128)
        self.wrapped = env = self.enter_context(_wrapped(self.recorder, reward, options, encoding))
        shaper = env.get_wrapper_attr("shaper") if env.has_wrapper_attr("shaper") else None
        self.shaper = shaper if isinstance(shaper, StatefulShaper) else None
        self.traits = self.shaper.method.traits() if self.shaper else None

    def __enter__(self) -> Self:
        return self

    def reset(self, seed: int, past_limit: bool = False) -> Any:
        self.recorder.hides_limit, self.recorder.at_limit = past_limit, False
        obs = self.wrapped.reset(seed=seed)[0]
        if self._luck:
            self.recorder.unwrapped.np_random = np.random.default_rng([seed, self._luck])
        return obs

    def step(self, action: Any, at_limit: bool = False) -> AuditedStep:
        """Take a step. ``at_limit`` tells the reward that the time limit falls on it."""
        self.recorder.reward, self.recorder.fakes_limit = 0.0, at_limit
        obs, shaped, terminated, truncated, info = self.wrapped.step(action)
        task, shaped = self.recorder.reward, float(shaped)
        self.steps += 1
        if not math.isfinite(task + shaped):
            check_finite("In the audit, a reward", task + shaped, self.steps)
        truncated = bool(truncated or self.recorder.at_limit)
        self.has_time_limit |= truncated
        return AuditedStep(obs, task, shaped, bool(terminated), truncated, info)

    def play(
        self, seed: int, player: Player, origin: str, past_limit: bool = False, cap: int = 0
    ) -> AuditedEpisode:
        """Play one episode, for at most ``cap`` steps, or by default up to the horizon."""
        obs, limit = self.reset(seed, past_limit), None
        drawn = _drawn(self.recorder)
        keys, points, actions, rows = [fingerprint(obs)], [point(obs)], [], []
        for t in range(cap or self.horizon):
            actions.append(player(t, obs))
            obs, task, shaped, terminated, truncated, info = self.step(actions[-1])
            keys.append(fingerprint(obs))
            points.append(point(obs))
            streams = info.get("shaping") if self.shaper else None
            rows.append((task, shaped, info.get("caption"), streams or {"shaping": shaped - task}))
            if truncated and not terminated:
                limit = limit or t + 1
            if terminated or (truncated and not past_limit):
                break
        self.is_stochastic |= drawn != _drawn(self.recorder)
        tasks, shapeds, captions, parts = zip(*rows, strict=True)
        return AuditedEpisode(
            *(seed, player, origin, self.gamma, actions, keys),
            None if points[0] is None else np.array(points),
            *(list(captions), np.array(tasks), np.array(shapeds)),
            {name: np.array([part[name] for part in parts]) for name in parts[0]},
            *(terminated, limit),
        )

    def replay(
        self, episode: AuditedEpisode, past_limit: bool = False, cap: int = 0
    ) -> AuditedEpisode:
        """Take the same actions, and after them let the same player continue."""

        def player(t: int, obs: Any) -> Any:
            own = episode.player(t, obs)  # called at every step, since it may have a memory
            return episode.actions[t] if t < len(episode) else own

        return self.play(episode.seed, player, episode.origin, past_limit, cap)

    def replay_in_full(self, episode: AuditedEpisode) -> AuditedEpisode:
        """Replay as the agent values an episode: past the time limit, if the agent bootstraps.

        Otherwise a correct potential would seem to reward the state in which the limit falls.
        """
        try:
            full = self.replay(episode, self.bootstraps)
        except Exception as error:  # an environment need not continue after its time limit
            if isinstance(error, ShapingError) or not self.recorder.at_limit:
                raise
            return self.replay(episode)
        if self.differs_at_limit and full.limit and (cut := self.replay(full)).limit == full.limit:
            full.shaped[full.limit - 1] = cut.shaped[-1]
            for name, rewards in full.streams.items():
                rewards[full.limit - 1] = cut.streams[name][-1]
        return full

    def with_other_luck(self, episode: AuditedEpisode, luck: int) -> AuditedEpisode:
        """Let the same player start in the same state, with other random numbers from then on."""
        self._luck = luck
        try:
            return self.replay_in_full(dataclasses.replace(episode, actions=[]))
        finally:
            self._luck = 0

    def probe(self, episodes: Sequence[AuditedEpisode]) -> None:
        """Replay some episodes, to set ``is_reproducible`` and ``differs_at_limit``."""
        for episode in episodes[:PROBES]:
            keys = self.replay(episode, cap=min(len(episode), 50)).keys
            self.is_reproducible &= keys == episode.keys[: len(keys)]
        cuts = {episode.keys[-1]: episode for episode in episodes if episode.limit}
        for cut in [*cuts.values()][: 3 * (self.bootstraps and self.is_reproducible)]:
            last = [self.replay(cut, past, len(cut)).shaped[-1] for past in (False, True, False)]
            if last[0] == last[2] != last[1]:
                self.differs_at_limit = cut

    def is_complete(self, episode: AuditedEpisode) -> bool:
        """Whether bootstrapping would add nothing to its returns."""
        ended = episode.terminated or (episode.limit is not None and not self.bootstraps)
        return ended or self.gamma ** len(episode) <= NEGLIGIBLE

    def estimated_return(self, episode: AuditedEpisode, rewards: np.ndarray) -> float:
        """Discount ``rewards``, as if a truncated episode went on as in its later half."""
        gamma, value = self.gamma, episode.discounted(rewards)
        if self.is_complete(episode) or gamma == 1:
            return value
        return value + gamma ** len(episode) * rewards[len(episode) // 2 :].mean() / (1 - gamma)


def _drawn(env: Env) -> str:
    """Describe the state of the environment's random numbers, if they are Gymnasium's kind."""
    return str(getattr(getattr(env.unwrapped.np_random, "bit_generator", None), "state", ""))


def _faded_in(shaper: Any) -> Any:
    """Give their full weight to the terms that training would fade in."""
    if isinstance(shaper, Anneal) and (shaper.start, shaper.ramp) != (None, None):
        shaper = shaper.replace(start=0.0, ramp=None)
    if type(shaper) is Sum:
        return shaper.replace(members={name: _faded_in(m) for name, m in shaper.members.items()})
    is_guard = isinstance(shaper, ShaperWrapper)
    return shaper.replace(inner=_faded_in(shaper.inner)) if is_guard else shaper


def _wrapped(env: Env, reward: Reward, options: Options, encoding: MakeEncoding) -> Env:
    method = make(reward) if isinstance(reward, str) else reward
    method = method.method if isinstance(method, StatefulShaper) else method
    if not isinstance(method, Shaper):
        if not callable(method) or not isinstance(wrapped := method(env), gym.Env):
            raise ShapingError(
                f"audit got {reward!r}, which is not a reward. Pass a shaper, a wrapper's class, "
                "or a function that takes an environment and returns it wrapped."
            )
        if wrapped.unwrapped is not env.unwrapped:
            raise ShapingError("The function made its own environment. Wrap the one that it gets.")
        return wrapped
    if stated := sorted({*method.traits().discounts}):  # a mismatch is a finding, not an error
        options = dataclasses.replace(options, gamma=None if stated[1:] else stated[0])
    shaped = ShapedEnv(env, _faded_in(method), options, encoding)
    if isinstance(reward, StatefulShaper):
        with tempfile.TemporaryDirectory() as folder:
            reward.save(Path(folder, "shaper.npz"))
            shaped.shaper.load(Path(folder, "shaper.npz"))
        shaped.shaper.freeze(reward.frozen)
    return shaped
