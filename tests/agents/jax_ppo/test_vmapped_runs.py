import jax
import numpy as np
import pytest

import shaping
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.vmapped_runs import NUMBERS, VmappedRuns
from shaping.utils.spaces import default_encoding
from tests.toys import JaxCorridor, JaxScript

SMALL = {"num_envs": 4, "rollout_steps": 16, "minibatch_size": 32, "epochs": 2, "hidden": (8,)}
OTHERS = dict(zip(NUMBERS, (0.8, 0.5, 0.02, 0.01, 0.3, 2.0, 0.05), strict=True))


@shaping.traceable
def height(obs):
    return obs.sum()


def population(env, size):
    return VmappedRuns(PPOSettings(**SMALL), env, default_encoding(env.observation_space), size)


def test_each_member_is_the_run_that_its_numbers_and_seed_would_be_alone(caplog):
    env = JaxCorridor()
    mapped = population(env, 2)
    members = [
        (PPOSettings(**SMALL), shaping.Potential(height), 1.0, 3),
        (PPOSettings(**SMALL, **OTHERS), shaping.Potential(height, weight=3.0), 0.5, 4),
    ]
    for order, logs in (members, False), (members[::-1], True):  # the second start compiles nothing
        runs = [(mapped.numbers(*member), seed) for *member, seed in order]
        with jax.log_compiles(logs):
            mapped.start(runs)
            rows = [mapped.iterate(1000) for _ in range(3)][-1]
    assert "Compiling" not in caplog.text
    for row, (settings, shaper, weight, seed) in zip(rows, order, strict=True):
        encoding = default_encoding(env.observation_space)
        alone = CompiledPPO(settings, env, encoding, shaper, weight, [seed])
        (expected,) = [alone.iterate(1000) for _ in range(3)][-1]
        assert jax.tree.map(float, row) == pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("steps", [3, 40])  # many episodes in a rollout, and many rollouts in one
def test_evaluation_pays_the_task_alone_for_one_whole_episode(steps):
    mapped = population(JaxScript(tuple(np.arange(steps + 1) % 5), "truncated", 0.25), 1)
    mapped.start([(mapped.numbers(PPOSettings(**SMALL), shaping.Potential(height), 7.0), 0)])
    assert mapped.evaluate(5) == [0.25 * steps]
