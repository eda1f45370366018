"""Whether an accelerator computes what the CPU does."""

import functools
from typing import Any

import jax
import numpy as np

from agents.jax_ppo.binding import choose_update, shaper_spec
from agents.jax_ppo.compiled_agent import iterate, start
from agents.jax_ppo.iteration import Inputs
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from experiments.runs.run_config import ResolvedConfig
from shaping.runtime.checked_env import checked
from shaping.utils.errors import ShapingError
from shaping.utils.spaces import Encoding

TOLERANCES = {"share of rewards that differ": 0.01, "largest difference in a weight": 1e-3}


def check(config: ResolvedConfig) -> dict[str, float]:
    """Print and return how far JAX's first device is from the CPU, or refuse it as too far."""
    differences = compare(config, jax.devices()[0], jax.devices("cpu")[0])
    print("Against the CPU, after one rollout and its update:")
    for name, value in differences.items():
        print(f"  {name}: {value:.2g}, where {TOLERANCES[name]} is tolerated")
    if not all(value <= TOLERANCES[name] for name, value in differences.items()):
        raise ShapingError("The GPU and the CPU disagree. Train with JAX_PLATFORMS=cpu.")
    return differences


def program_parts(config: ResolvedConfig) -> tuple[PolicyModel, Encoding, Inputs]:
    """Return what a compiled run's programs are made from."""
    assert config.task.compiled
    assert isinstance(config.agent_settings, PPOSettings)
    env = checked(config.task.compiled.make())
    encoding = config.task.encoding(env.observation_space)
    model = PolicyModel(ActorCritic(encoding.space, env.action_space, config.agent_settings))
    return model, encoding, Inputs(env, config.shaper.bind(shaper_spec(model)), np.float32(1))


def compare(config: ResolvedConfig, one: Any, other: Any) -> dict[str, float]:
    """Train one rollout from one state on two devices, and return how far they differ."""
    model, encoding, inputs = program_parts(config)
    first = jax.jit(functools.partial(start, model, encoding))(np.uint32(0), inputs)
    update = choose_update(inputs.shaper, model)
    program = jax.jit(functools.partial(iterate, model, encoding, update))

    def outcome(device: Any) -> tuple[np.ndarray, np.ndarray]:
        training, _, streams, *_ = program(*jax.device_put((first, inputs), device))
        assert streams["task"].devices() == {device}
        weights = jax.tree.leaves(training.learner.weights.params)
        return np.array(list(streams.values())), np.concatenate(weights, axis=None)

    with jax.default_matmul_precision("highest"):  # by default, a GPU rounds products to 10 bits
        (rewards, weights), (other_rewards, other_weights) = outcome(one), outcome(other)
    differences = np.mean(abs(rewards - other_rewards) > 1e-6), abs(weights - other_weights).max()
    return dict(zip(TOLERANCES, map(float, differences), strict=True))
