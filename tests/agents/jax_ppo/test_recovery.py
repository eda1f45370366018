"""What PPO does when its tables fill, its input is bad, or it is interrupted."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.settings import PPOSettings
from agents.jax_ppo.vmapped_runs import VmappedRuns
from shaping.storage import archives
from shaping.utils.spaces import default_encoding
from tests.toys import Script, raw

SETTINGS = PPOSettings(num_envs=2, rollout_steps=16, minibatch_size=32, epochs=1, hidden=())
ENCODING = default_encoding(Script.observation_space)
NEW = raw("count", capacity=16)  # two environments meet each new state together
BONUS = pytest.approx(2**-0.5)


class Onward(shaping.JaxEnv):
    """Shows the number of its step, until a sensor fails."""

    fails_at: int = 36

    observation_space, action_space = Script.observation_space, Script.action_space

    def reset(self, key):
        return 0

    def step(self, key, t, action):
        return t + 1, 0.0, False, False

    def observe(self, t):
        return jnp.where(t == self.fails_at, jnp.nan, t)[None], {}


def saved(agent):
    return jax.tree.map(np.array, [snapshot.arrays for snapshot in agent.snapshots()])


def restore(agent, snapshots, folder):
    for i, snapshot in enumerate(snapshots):
        archives.save(folder / f"{i}.npz", *snapshot)
    agent.restore([archives.load(folder / f"{i}.npz") for i in range(len(snapshots))])


def test_compiled_seeds_count_exactly_and_outlast_a_bad_observation(tmp_path):
    agent = CompiledPPO(SETTINGS, Onward(), ENCODING, NEW, seeds=[1, 2])
    assert [row["reward/count"] for row in agent.iterate(1000)] == [BONUS] * 2
    restore(agent, agent.snapshots(), tmp_path)
    assert [row["reward/count"] for row in agent.iterate(1000)] == [BONUS] * 2
    before = saved(agent)
    with pytest.raises(shaping.ShapingError, match=r"obs\[0\] is nan at step 71, in environment 0"):
        agent.iterate(1000)
    jax.tree.map(np.testing.assert_array_equal, saved(agent), before)


def test_a_population_counts_exactly():
    population = VmappedRuns(SETTINGS, Onward(), ENCODING, 1)
    population.start([(population.numbers(SETTINGS, NEW, 1.0), 0)])
    assert [population.iterate(1000)[0]["reward/count"] for _ in range(2)] == [BONUS] * 2


def test_the_host_agent_keeps_its_last_whole_rollout_whatever_happens():
    route = ([*range(36), np.inf, 0], "truncated")
    agent = HostPPO(SETTINGS, EnvFactory(lambda: Script(route), default_encoding), NEW)
    with contextlib.closing(agent), pytest.MonkeyPatch.context() as patch:
        assert [agent.iterate(1000)[0]["reward/count"] for _ in range(2)] == [BONUS] * 2
        before = saved(agent)
        with pytest.raises(shaping.ShapingError, match=r"obs\[0\] is inf at step 71"):
            agent.iterate(1000)

        def interrupt(*_):
            raise KeyboardInterrupt

        patch.setattr(agent._bound[0], "check_metrics", interrupt)  # after the rollout was counted
        with pytest.raises(KeyboardInterrupt):
            agent.iterate(1000)
        jax.tree.map(np.testing.assert_array_equal, saved(agent), before)
        assert agent.steps == agent.snapshots()[0].document["shaper"]["steps"] == 64
        patch.undo()
        assert agent.iterate(1000)[0]["reward/count"] == pytest.approx(0.5)
