"""Hindsight experience replay, in which a relabelled step gets the shaping of its new goal."""

import functools
from typing import Any

import jax
import numpy as np
from stable_baselines3 import HerReplayBuffer

from shaping.core.contract import Shaper, Transition
from shaping.core.features import Feature
from shaping.guards.base import Guard
from shaping.guards.invariant import Invariant
from shaping.sb3.recomputing import Recomputing
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import rows
from shaping.wrappers.step_shaper import StepShaper


class ShapedHerReplayBuffer(Recomputing, HerReplayBuffer):  # type: ignore[misc]
    """Calls the shaper's functions again on the relabelled observations. Its records are kept."""

    plain, keeps_actions = HerReplayBuffer, True

    def connect(self, step_shaper: StepShaper, gamma: float) -> None:
        _require_relabelling(step_shaper.stateful.method)
        super().connect(step_shaper, gamma)
        step_shaper.is_relabelled = True

    def add(self, obs: Any, *rest: Any) -> None:
        seen = self._connected().latest[0].obs
        if not all(np.allclose(np.ravel(obs[k]), np.ravel(seen.get(k, np.nan))) for k in obs):
            raise ShapingError(
                "A wrapper outside shaping.wrap changes the observations, so the shaper could not "
                "read relabelled ones. Move it inside, or use VecNormalize."
            )
        super().add(obs, *rest)

    def _get_real_samples(self, positions: np.ndarray, envs: np.ndarray, env: Any = None) -> Any:
        bonuses = self.inputs.score(self._connected().stateful, positions, envs)
        return self._shaped(super()._get_real_samples(positions, envs), bonuses, env)

    def _get_virtual_samples(self, positions: np.ndarray, envs: np.ndarray, env: Any = None) -> Any:
        samples = super()._get_virtual_samples(positions, envs)
        if not len(positions):
            return samples
        truncated = self.timeouts[positions, envs] > 0
        new = {
            "obs": self._as_seen(samples.observations),
            "next_obs": self._as_seen(samples.next_observations),
            "reward": samples.rewards.cpu().numpy().ravel(),
            "terminated": (self.dones[positions, envs] > 0) & ~truncated,
            "truncated": truncated,
        }
        stateful = self._connected().stateful
        change = functools.partial(_relabelled, stateful.method.features(), new)
        return self._shaped(samples, self.inputs.score(stateful, positions, envs, change), env)

    def _as_seen(self, tensors: dict[str, Any]) -> dict[str, np.ndarray]:
        """A buffer gives a ``Discrete`` part an axis that the environment does not."""
        shapes = {
            name: (len(x), *self.observation_space[name].shape) for name, x in tensors.items()
        }
        return {name: x.cpu().numpy().reshape(shapes[name]) for name, x in tensors.items()}

    def _shaped(self, samples: Any, bonuses: np.ndarray, env: Any) -> Any:
        """Add the bonuses to samples that are not yet normalised."""

        def normalized(tensors: dict[str, Any]) -> dict[str, Any]:
            arrays = {name: x.cpu().numpy() for name, x in tensors.items()}
            return jax.tree.map(self.to_torch, self._normalize_obs(arrays, env))

        task = self._connected().requirements.task_weight * samples.rewards.cpu().numpy()
        rewards = self._normalize_reward(task + bonuses[:, None], env)
        return samples._replace(
            observations=normalized(samples.observations),
            next_observations=normalized(samples.next_observations),
            rewards=self.to_torch(rewards.astype(np.float32)),
        )


def _relabelled(
    features: Tree, new: dict[str, Tree], stored: Transition, is_read: Transition
) -> Transition:
    """Put the ``new`` fields into the steps, and call again each function whose value is read."""
    steps = stored.replace(**new)
    before, after = (rows(obs, len(steps.reward)) for obs in (steps.obs, steps.next_obs))
    fields = before, steps.action, steps.reward, after, steps.terminated, steps.truncated

    def again(observations: list[Tree], feature: Feature, old: Tree, wanted: Tree) -> Tree:
        if isinstance(feature.source, str) or not any(jax.tree.leaves(wanted)):
            return old
        if not feature.of_transition:
            return feature.read_all(((obs, {}) for obs in observations), starting=False)
        each = (Transition(*(*row, True, (), ())) for row in zip(*fields, strict=True))
        return feature.read_all(((step, {}) for step in each), starting=False)

    here = functools.partial(again, before), features, stored.features, is_read.features
    there = functools.partial(again, after), features, stored.next_features, is_read.next_features
    return steps.replace(features=jax.tree.map(*here), next_features=jax.tree.map(*there))


def _require_relabelling(shaper: Shaper) -> None:
    """Refuse what may depend on the goal, and could not be computed for another."""
    features = shaper.features()
    for name in ("phi", "aux"):
        own = features.get(name) if isinstance(features, dict) else None
        if isinstance(own, Feature) and isinstance(own.source, str):
            raise ShapingError(
                f"HER cannot compute {own.name} for another goal. Set {name} to a function."
            )
    functions = {path[-1].key for path, _ in jax.tree.leaves_with_path(features)} & {"phi", "aux"}
    if isinstance(shaper, Guard | Invariant) and functions:
        raise ShapingError(
            f"The guard around {shaper.name} remembers the episode's rewards for its real goal, "
            "which HER replaces. Leave out that guard, or use a potential."
        )
    inside = jax.tree.leaves(shaper, lambda node: isinstance(node, Shaper) and node is not shaper)
    for part in inside:
        if isinstance(part, Shaper):
            _require_relabelling(part)
