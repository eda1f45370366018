"""Runs of PPO that differ only in numbers, trained and evaluated by one compiled program."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from agents.episodes import STEP_LIMIT, episode_metrics
from agents.interface import Trace
from agents.jax_common.seed_map import SeedMap
from agents.jax_ppo import compiled_agent
from agents.jax_ppo.binding import bind, choose_update
from agents.jax_ppo.compiled_collector import CompiledCollector
from agents.jax_ppo.iteration import Inputs, IterationReport, RunnerState
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from shaping.core.contract import Metrics, Shaper
from shaping.core.jax_env import JaxEnv
from shaping.memory.growth import Room
from shaping.runtime.checked_env import checked
from shaping.utils.batching import anywhere
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array
from shaping.utils.spaces import Encoding

NUMBERS = (
    *("gamma", "gae_lambda", "learning_rate", "clip"),
    *("entropy_weight", "value_weight", "max_grad_norm"),
)


class Hyperparameters(NamedTuple):
    """What may differ between the runs, besides their seeds."""

    agent: dict[str, Array]
    shaper: Shaper
    task_weight: Array


class VmappedRuns:
    """A program for ``size`` runs. Each call of ``start`` reuses it for new runs."""

    def __init__(self, settings: PPOSettings, env: JaxEnv, encoding: Encoding, size: int) -> None:
        self._env, self._encoding, self._settings = checked(env), encoding, settings
        self._map, self.observation_space = SeedMap(size), encoding.space
        self._shared = self._map.share(self._env)
        self._start = jax.jit(self._start_one)
        self._iterate = self._map.compile(self._iterate_one, donate=True)
        self._evaluators: dict[int, Any] = {}

    def numbers(self, settings: PPOSettings, shaper: Shaper, task_weight: float) -> Hyperparameters:
        """Return a run's hyperparameters, with its shaper bound to the task."""
        agent = {name: np.float32(getattr(settings, name)) for name in NUMBERS}
        model = PolicyModel(ActorCritic(self._encoding.space, self._env.action_space, settings))
        return Hyperparameters(agent, bind(shaper, model, task_weight).method, task_weight)

    def start(self, runs: Sequence[tuple[Hyperparameters, int]]) -> None:
        """Start new runs, each from its hyperparameters and its seed."""
        states = [(self._start(own, np.uint32(seed), self._env), own) for own, seed in runs]
        self._runs, self.steps = self._map.stack(states), 0
        self._room = Room(self._settings.num_envs)

    def iterate(self, total_steps: int) -> list[Metrics]:
        """Learn from one more rollout. A run that diverges has metrics that are not finite."""
        size = self._settings.batch_size
        now = np.uint32(self.steps // size), np.float32(self.steps / total_steps)
        run, own = self._runs
        run = run._replace(shaper=self._room.reserve(run.shaper, 2 * self._settings.rollout_steps))
        self._runs, reports, self._trace = self._iterate((run, own), (self._shared, *now))
        self.steps += size
        return [
            episode_metrics(int(report.episodes), report.episode_means) | report.learner
            for report in self._map.unstack(reports)
        ]

    def traces(self) -> list[Trace]:
        return self._map.unstack(self._trace)

    def evaluate(self, episodes: int) -> list[float]:
        """Return each run's mean task return in new episodes, with sampled actions."""
        if episodes not in self._evaluators:
            one = functools.partial(self._evaluate_one, episodes)
            self._evaluators[episodes] = self._map.compile(one, donate=False)
        results = self._map.unstack(self._evaluators[episodes](self._runs, self._shared))
        if any(unfinished for _, unfinished in results):
            raise ShapingError(
                f"An episode of the evaluation has not ended after {STEP_LIMIT:,} steps, so it has "
                "no return. Give the task a shorter time limit, or set objective=area."
            )
        return [float(mean) for mean, _ in results]

    def _model(self, agent: dict[str, Array]) -> PolicyModel:
        settings = dataclasses.replace(self._settings, **agent)
        return PolicyModel(ActorCritic(self._encoding.space, self._env.action_space, settings))

    def _start_one(self, own: Hyperparameters, seed: Array, env: JaxEnv) -> RunnerState:
        inputs = Inputs(env, own.shaper, own.task_weight)
        return compiled_agent.start(self._model(own.agent), self._encoding, seed, inputs)

    def _iterate_one(self, state: Any, common: Any) -> tuple[Any, IterationReport, Trace]:
        (run, own), (env, *now) = state, common
        model, inputs = self._model(own.agent), Inputs(env, own.shaper, own.task_weight, *now)
        update = choose_update(own.shaper, model)  # once, when the program is traced
        run, report, *_, trace = compiled_agent.iterate(model, self._encoding, update, run, inputs)
        return (run, own), report, trace

    def _evaluate_one(self, episodes: int, state: Any, env: JaxEnv) -> tuple[Array, Array]:
        """Return the mean return of ``episodes`` episodes, and whether any did not end."""
        run, own = state
        collector = CompiledCollector(self._model(own.agent), env, self._encoding, ())
        starts, key = jax.random.split(jax.random.fold_in(jax.random.key(run.seed), 2**31 + 1))

        def play(now: Any) -> Any:
            steps, running, going, returns = now
            rollout_key = jax.random.fold_in(key, steps)
            running, rollout, *_ = collector.collect(run.learner.weights, running, rollout_key)
            reward, done = rollout.transitions.reward, rollout.transitions.done
            counts = going & (done.cumsum(axis=0) == done)  # no episode has ended before this step
            returns += reward.sum(axis=0, where=counts)
            return steps + len(done), running, going & ~done.any(axis=0), returns

        running = collector.reset(jax.random.split(starts, episodes))
        first = 0, running, jnp.ones(episodes, bool), jnp.zeros(episodes)
        last = jax.lax.while_loop(lambda now: anywhere(now[2]) & (now[0] < STEP_LIMIT), play, first)
        return last[-1].mean(), last[2].any()


def without_numbers(settings: PPOSettings) -> PPOSettings:
    """Return what runs must have in common to share a program."""
    return dataclasses.replace(settings, **{name: getattr(PPOSettings, name) for name in NUMBERS})
