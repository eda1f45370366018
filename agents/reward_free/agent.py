"""A ``Learner`` in the runner."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from agents.episodes import Episode, episode_metrics, means
from agents.interface import TRAINING_SEEDS, Policy, Snapshot, Trace
from agents.jax_common.env_pool import EnvFactory, LocalPool
from agents.jax_common.finite import check_first, check_step
from agents.reward_free.learner import Learner, LearnerPolicy, OfflineSettings
from shaping.core.contract import Metrics, Transition
from shaping.runtime.bound_shaper import check_finite
from shaping.storage.archives import Archive
from shaping.storage.steps import Steps
from shaping.utils.pytree import Tree
from shaping.utils.spaces import stack


class LearnerAgent:
    """An ``Agent`` for one seed. Its checkpoints hold its replay buffer, or its dataset."""

    def __init__(self, learner: Learner[Any], factory: EnvFactory, seed: int) -> None:
        self.steps, self.observation_space = 0, learner.encoding.space
        self._learner, self._settings, self._seed = learner, learner.settings, seed
        self._state, self._is_new = jax.jit(learner.init)(self._key_for(0)), True
        self._replay: Steps | None = None
        self._view: Tree = None
        self._learn = jax.jit(self._learned)
        encoded = dataclasses.replace(factory, encoding=lambda space: learner.encoding)
        self._pool = LocalPool(encoded, self._settings.num_envs)

    def prepare(self) -> None:
        if self._replay is None:
            self._replay = jax.device_put(self._learner.first_steps())
        if self._is_new:
            self._state = jax.jit(self._learner.prepare)(
                self._state, self._replay, self._key_for(1)
            )
            self._is_new = False

    def iterate(self, total_steps: int) -> list[Metrics]:
        self.prepare()
        rollout, episodes = self._play()
        state, replay, losses = self._learn(self._state, self._replay, rollout, self._key_for(2))
        after, reward = self.steps + self._settings.batch_size, float(rollout.reward.mean())
        losses = {f"{self._settings.name}/{name}": float(x) for name, x in losses.items()}
        for name, value in losses.items():
            check_finite(f"The agent's {name}", value, after)
        self._state, self._replay, self.steps = state, replay, after
        rewards = {"reward/task": reward, "reward/total": reward}
        return [episode_metrics(len(episodes), means(episodes)) | rewards | losses]

    def traces(self) -> list[Trace]:
        return [self._trace]

    def start_from(self, archive: Archive) -> None:
        self._state, self._is_new = stored_state(self._learner, archive), False

    def snapshots(self) -> list[Snapshot]:
        return [Snapshot({"learner": self._state, "replay": self._replay}, {"steps": self.steps})]

    def restore(self, archives: Sequence[Archive]) -> None:
        """Continue from a checkpoint, with new episodes."""
        (archive,), rows = archives, len(archives[0].arrays["replay/valid"])
        row = Steps.blank(self.observation_space, self._learner.action_space, 1)
        blank = jax.tree.map(lambda x: np.broadcast_to(x, (rows, *x.shape[1:])), row)
        self._replay = archive.fill({"replay": blank})["replay"]
        self.steps = archive.document["steps"]
        self.start_from(archive)

    def policies(self) -> list[Policy]:
        return [LearnerPolicy(self._learner, self._state)]

    def summaries(self) -> list[dict[str, Any]]:
        return [{}]

    def close(self) -> None:
        self._pool.close()

    def _key_for(self, purpose: int) -> jax.Array:
        random = np.random.default_rng([self._seed, self.steps, purpose])
        return jax.random.key(random.integers(TRAINING_SEEDS))

    def _play(self) -> tuple[Transition, list[Episode]]:
        count, key = self._settings.num_envs, self._key_for(3)
        if self._view is None:
            seeds = np.random.default_rng([self._seed, self.steps]).integers(
                TRAINING_SEEDS, size=count
            )
            self._view, self._memories = self._pool.reset(seeds.tolist()).obs, None
            self._first = np.ones(count, bool)
            check_first(self._view, self.steps)
        steps, cells, episodes = [], [], list[Episode]()
        for t in range(self._settings.rollout_steps):
            self._memories, actions, key = self._learner.act_in_all(
                self._state, self._memories, self._first, self._view, key
            )
            actions = np.asarray(actions, self._learner.action_space.dtype)
            step, ended = self._pool.step(list(actions))
            successor, ends = step.successor.obs, (step.terminated, step.truncated)
            check_step(successor, step.terminated, step.view.obs, self.steps + t * count)
            valid = np.ones(count, bool)
            steps.append(
                Transition(self._view, actions, step.reward, successor, *ends, valid, (), ())
            )
            self._view, self._first = step.view.obs, steps[-1].done
            cells.append(step.cell)
            episodes += ended.values()
        self._trace = Trace.of(rollout := stack(steps), np.array(cells))
        return rollout, episodes

    def _learned(
        self, state: Tree, replay: Steps, rollout: Transition, key: jax.Array
    ) -> tuple[Tree, Steps, Metrics]:
        settings, keys = self._settings, jax.random.split(key)
        replay = replay if isinstance(settings, OfflineSettings) else replay.followed_by(rollout)
        batches = replay.draw(keys[0], settings.updates, settings.minibatch_size)
        state, losses = self._learner.learn(state, replay, batches, keys[1])
        return state, replay, losses


def stored_state(learner: Learner[Any], archive: Archive) -> Tree:
    return archive.fill({"learner": jax.eval_shape(learner.init, jax.random.key(0))})["learner"]
