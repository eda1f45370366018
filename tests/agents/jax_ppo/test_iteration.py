import contextlib
import functools
import subprocess
import sys

import jax
import pytest

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.bilevel import outer_loop
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.iteration import plain_update
from agents.jax_ppo.settings import PPOSettings
from shaping.utils.spaces import default_encoding
from tests.toys import Script

SETTINGS = PPOSettings(num_envs=2, rollout_steps=4, minibatch_size=8, epochs=1, hidden=())
FACTORY = EnvFactory(functools.partial(Script, ([0, 1, 2], "terminated")), default_encoding)


def start(name, **settings):
    return contextlib.closing(HostPPO(SETTINGS, FACTORY, shaping.make(name, **settings)))


@pytest.mark.parametrize(
    ("name", "update"), [("count", plain_update), ("lirpg", outer_loop.bilevel_update)]
)
def test_only_a_shaper_that_needs_gradients_gets_the_bilevel_update(name, update):
    with start(name) as agent:
        assert agent._update is update


def test_the_agents_import_neither_the_bilevel_code_nor_torch():
    code = "import sys, agents.catalog, agents.jax_ppo.vmapped_runs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "agents.jax_ppo.host_agent" in loaded
    assert not {"agents.jax_ppo.bilevel", "torch"} & set(loaded)


def test_learning_makes_no_temporary_copy_of_a_count_table():
    with start("count", capacity=2**16) as agent:
        run = agent._runs
        rollout, *_ = agent._collector.collect(run.learner.weights, jax.random.key(0), 0)
        memory = agent._learn.lower(run, rollout, agent._inputs).compile().memory_analysis()
    table = sum(leaf.nbytes for leaf in jax.tree.leaves(run.shaper))
    assert memory.temp_size_in_bytes < table / 2  # the result holds the one copy, for a checkpoint
