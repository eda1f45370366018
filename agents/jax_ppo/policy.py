"""A trained PPO policy, outside training."""

from typing import Any

import jax
import numpy as np

from agents.jax_common.distributions import to_space
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.model import PolicyModel, Weights
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.sharing import compiled
from agents.jax_ppo.update import TrainState, init_learner
from shaping.core import upgrades
from shaping.core.features import traceable
from shaping.nn.wide_numbers import without_wrapping
from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import Encoding


class Actor:
    """The compiled functions of one model, which all of its policies share."""

    def __init__(self, model: PolicyModel, encoding: Encoding) -> None:
        self.network, self.encoding = model.network, encoding
        self.read = without_wrapping(model.network.observation_space)
        self.act, self.value = compiled(_act, model), compiled(PolicyModel.value, model)
        self.draw = compiled(_draw, model)


def _act(model: PolicyModel, *arguments: Any) -> Any:
    return model.act(*arguments)[:2]


def _draw(model: PolicyModel, weights: Weights, key: jax.Array) -> jax.Array:
    return model.noise(weights, key, steps=256, batch=1)


class SamplingPolicy:
    """A policy for one environment, on its raw observations. Actions are sampled."""

    def __init__(self, actor: Actor, weights: Weights) -> None:
        self._actor, self._weights = actor, jax.device_put(weights)
        self.takes_masks, self.has_memory = False, bool(actor.network.settings.memory)
        self.reset(seed=0)

    def reset(self, seed: int | None = None) -> None:
        self._carry = self._actor.network.blank_carry(1)
        if seed is not None:
            self._key = jax.random.key(seed)
            self._noise: list[np.ndarray] = []

    def act(self, observation: Any, action_masks: Any = None) -> Any:
        actor = self._actor
        if not self._noise:
            self._key, key = jax.random.split(self._key)
            self._noise = list(np.asarray(actor.draw(self._weights, key)))
        obs, first = actor.read(actor.encoding.encode([observation])), np.zeros(1, bool)
        self._carry, action = actor.act(self._weights, self._carry, obs, first, self._noise.pop())
        actions = to_space(actor.network.action_space, np.asarray(action))
        return actions.item() if actions.ndim == 1 else actions[0]

    @traceable
    def value(self, observation: Any) -> Any:
        actor = self._actor
        obs = actor.read(actor.encoding.encode_one(observation))
        carry, first = actor.network.blank_carry(1), np.ones(1, bool)
        return actor.value(self._weights, carry, obs, first)[0, 0]  # the task's head


def build_model(settings: PPOSettings, blueprint: EnvFactory) -> tuple[PolicyModel, Encoding]:
    with blueprint.make() as env:
        encoding = blueprint.encoding(env.observation_space)
        return PolicyModel(ActorCritic(encoding.space, env.action_space, settings)), encoding


def with_policy(learner: TrainState, archive: Archive) -> TrainState:
    """Give a new learner the policy in ``archive``. Its critic stays new, for a new reward."""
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
    stored = archive.fill({"learner": {"weights": wanted}})["learner"]["weights"]
    params = {"params": own | stored["params"]["params"]}
    weights = learner.weights.replace(params=params, observations=stored["observations"])
    return learner.replace(weights=weights)


def load_policy(settings: PPOSettings, blueprint: EnvFactory, archive: Archive) -> SamplingPolicy:
    model, encoding = build_model(settings, blueprint)
    template = jax.eval_shape(compiled(init_learner, model), np.uint32(0))
    weights = archive.fill({"learner": template})["learner"].weights
    return SamplingPolicy(Actor(model, encoding), weights)
