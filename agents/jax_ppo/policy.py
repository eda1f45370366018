"""A trained PPO policy, outside training."""

import dataclasses
from typing import Any

import jax
import numpy as np

from agents.jax_common.distributions import to_space
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.model import PolicyModel, Weights, compiled
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.update import TrainState, init_learner
from shaping.core import upgrades
from shaping.core.features import traceable
from shaping.nn.wide_numbers import without_wrapping
from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree
from shaping.utils.spaces import Encoding


def _act(model: PolicyModel, *arguments: Any) -> Any:
    return model.act(*arguments)[:2]


def _draw(model: PolicyModel, weights: Weights, key: jax.Array) -> jax.Array:
    return model.noise(weights, key, steps=256, batch=1)


class SamplingPolicy:
    """A ``Policy`` that samples its actions."""

    def __init__(self, model: PolicyModel, encoding: Encoding, weights: Weights) -> None:
        self._network, self._encoding = model.network, encoding
        self._weights = jax.device_put(weights)
        self._read = without_wrapping(model.network.observation_space)
        self._act, self._draw = compiled(_act, model), compiled(_draw, model)
        self._value = compiled(PolicyModel.value, model)
        self.takes_masks, self.has_memory = False, bool(model.settings.memory)
        self.reset(seed=0)

    def reset(self, seed: int | None = None) -> None:
        self._carry = self._network.blank_carry(1)
        if seed is not None:
            self._key = jax.random.key(seed)
            self._noise: list[np.ndarray] = []

    def act(self, observation: Any, action_masks: Any = None) -> Any:
        if not self._noise:
            self._key, key = jax.random.split(self._key)
            self._noise = list(np.asarray(self._draw(self._weights, key)))
        obs, first = self._read(self._encoding.encode([observation])), np.zeros(1, bool)
        self._carry, action = self._act(self._weights, self._carry, obs, first, self._noise.pop())
        actions = to_space(self._network.action_space, np.asarray(action))
        return actions.item() if actions.ndim == 1 else actions[0]

    @traceable
    def value(self, observation: Any) -> Any:
        obs = self._read(self._encoding.encode_one(observation))
        carry, first = self._network.blank_carry(1), np.ones(1, bool)
        return self._value(self._weights, carry, obs, first)[0, 0]  # the task's head


def build_model(settings: PPOSettings, factory: EnvFactory) -> tuple[PolicyModel, Encoding]:
    with factory.make() as env:
        encoding = factory.encoding(env.observation_space)
        return PolicyModel(ActorCritic(encoding.space, env.action_space, settings)), encoding


def with_policy(learner: TrainState, archive: Archive) -> TrainState:
    """Load the policy in ``archive``. The critic stays untrained, since the reward may differ."""
    dense = upgrades.as_stored({"learner": learner}, archive.arrays)["learner"]
    if dense is not learner:  # the optimiser starts from zeros, in the stored shapes
        zeros = jax.tree.map(jax.numpy.zeros_like, dense.optimizer)
        learner = dense.replace(optimizer=zeros)
    own = learner.weights.params["params"]
    acting = {name: part for name, part in own.items() if name not in ("value", "Torso_1")}
    wanted = {"params": {"params": acting}, "observations": learner.weights.observations}
    parts = {"params/params/Torso_0": own["Torso_0"], "observations": wanted["observations"]}
    for path, part in parts.items():
        if len(archive.under(f"learner/weights/{path}")) != len(jax.tree.leaves(part)):
            raise ShapingError(f"{archive.path} holds a network with other layers or statistics.")
    stored = _widened(archive, acting).fill({"learner": {"weights": wanted}})["learner"]["weights"]
    params = {"params": own | stored["params"]["params"]}
    weights = learner.weights.replace(params=params, observations=stored["observations"])
    return learner.replace(weights=weights)


def _widened(archive: Archive, acting: Tree) -> Archive:
    """Fit narrower layers into those of ``acting``, whose further units get no say at first."""
    arrays, prefix = dict(archive.arrays), "learner/weights/params/params"
    dense = {f"Torso_0/{k}": v for k, v in acting["Torso_0"].items() if k.startswith("Dense")}
    for name, layer in (dense | {"policy": acting["policy"]}).items():
        kernel, bias = (f"{prefix}/{name}/{part}" for part in ("kernel", "bias"))
        wide, shape = np.array(layer["kernel"]), np.shape(arrays.get(kernel, ()))
        fixed = {"Torso_0/Dense_0": [0], "policy": [1]}.get(name, [])  # by the task's spaces
        room = np.subtract(wide.shape, shape) if len(shape) == 2 else np.full(2, -1)
        if room.min() >= 0 and not room[fixed].any():
            wide[:, : shape[1]] = np.pad(arrays[kernel], [(0, room[0]), (0, 0)])
            arrays |= {kernel: wide, bias: np.pad(arrays[bias], (0, room[1]))}
    return dataclasses.replace(archive, arrays=arrays)


def load_policy(settings: PPOSettings, factory: EnvFactory, archive: Archive) -> SamplingPolicy:
    model, encoding = build_model(settings, factory)
    template = jax.eval_shape(compiled(init_learner, model), np.uint32(0))
    weights = archive.fill({"learner": template})["learner"].weights
    return SamplingPolicy(model, encoding, weights)
