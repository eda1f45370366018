import functools

import jax
import numpy as np
import pytest

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_common.seed_map import SeedMap
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.compiled_collector import CompiledCollector
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.model import PolicyModel
from agents.jax_ppo.network import ActorCritic
from agents.jax_ppo.settings import PPOSettings
from shaping.core.features import number
from shaping.runtime.checked_env import checked
from shaping.utils.spaces import default_encoding
from tests.toys import JaxCorridor, JaxScript, Script

SMALL = {"num_envs": 4, "rollout_steps": 8, "minibatch_size": 16, "hidden": (8,)}


def compiled(env, shaper, seeds=(0,), **settings):
    encoding = default_encoding(env.observation_space)
    return CompiledPPO(PPOSettings(**SMALL | settings), env, encoding, shaper, seeds=seeds)


class Climb(shaping.Shaper):
    """Rewards from a whole transition, and from the critic, and learns a random number."""

    def features(self):
        rise = shaping.traceable(lambda t: t.next_obs[0] - t.obs[0] + t.action + t.truncated)
        return shaping.Feature(rise, number, of_transition=True, at_reset=0)

    def init(self, key, spec):
        return shaping.State(shared=jax.random.uniform(key))

    def score(self, state, transition, record):
        return transition.next_features + state.shared

    def relabel(self, state, rollout, streams, extras):
        return state, {self.name: streams[self.name] + 0.1 * extras.next_value["task"]}

    def update(self, state, rollout, key):
        return state.replace(shared=jax.random.uniform(key)), {"old": state.shared}


@pytest.mark.parametrize(("ending", "memory"), [("terminated", 0), ("truncated", 4)])
def test_both_collectors_train_alike(ending, memory):
    states, settings = (1, 3, 3, 2), {"memory": memory, "recurrence": 4}
    shaper = shaping.combine(climb=Climb(), first=shaping.make("first_visit", weight=1))
    factory = EnvFactory(functools.partial(Script, (states, ending), reward=0.5), default_encoding)
    host = HostPPO(PPOSettings(**SMALL | settings), factory, shaper, seed=5)
    device = compiled(JaxScript(states, ending, 0.5), shaper, [5], **settings)
    for _ in range(3):
        (expected,), (actual,) = host.iterate(1000), device.iterate(1000)
        assert actual == pytest.approx(expected, rel=1e-3, abs=1e-4)
    assert (actual["episodes"], actual["episode/task_return"]) == (12, 1.5)


def test_a_rollout_keeps_final_observations_apart_from_first_ones():
    env = JaxScript((1, 2, 3), "truncated")
    encoding = default_encoding(env.observation_space)
    model = PolicyModel(ActorCritic(encoding.space, env.action_space, PPOSettings(**SMALL)))
    collector, key = CompiledCollector(model, checked(env), encoding, ()), jax.random.key(0)
    _, rollout, *_ = jax.jit(
        lambda: collector.collect(model.init(key), collector.reset(key[None]), key)
    )()
    assert rollout.transitions.obs[:4, 0, 0].tolist() == [1, 2, 1, 2]
    assert rollout.transitions.next_obs[:4, 0, 0].tolist() == [2, 3, 2, 3]
    assert rollout.views.obs[:4, 0, 0].tolist() == [2, 1, 2, 1]


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_seeds_in_one_program_equal_seeds_alone(as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(SeedMap, "_side_by_side", as_on_a_gpu)
    shaper, seeds = shaping.make("count", capacity=64), [3, 4, 5, 6, 7]
    together = compiled(JaxCorridor(), shaper, seeds)
    rows = [together.iterate(1000) for _ in range(2)][-1]
    assert len({row["ppo/weight_norm"] for row in rows}) == 5
    (leaf, *_) = jax.tree.leaves(together._runs.learner)
    assert [len(shard.data) for shard in leaf.addressable_shards] == [2, 2, 2]
    alone = compiled(JaxCorridor(), shaper, seeds[-1:])
    assert rows[-1] == pytest.approx([alone.iterate(1000) for _ in range(2)][-1][0], abs=1e-4)


def test_a_reward_that_is_not_finite_names_its_stream_and_step():
    logarithm = shaping.Potential(shaping.traceable(lambda obs: jax.numpy.log(obs[0])))
    agent = compiled(JaxScript((*[1] * 10, 0, 1), "truncated"), logarithm)
    agent.iterate(1000)
    with pytest.raises(shaping.ShapingError, match="'potential' is -inf at step 37"):
        agent.iterate(1000)


def test_a_task_reward_that_clipping_would_hide_still_stops_the_run():
    agent = compiled(JaxScript((0, 1), "truncated", np.inf), shaping.make("none"), task_clip=1)
    with pytest.raises(shaping.ShapingError, match="'task' is inf at step 1"):
        agent.iterate(1000)


class Penalty(shaping.Shaper):
    """Punishes one of the two actions."""

    exploring: float = 0.0

    def score(self, state, transition, record):
        return -1.0 * transition.action

    def diagnostics(self, state):
        return {"exploring": self.exploring}


def test_an_exploring_shaper_keeps_a_punished_action_in_use():
    def share_of_action(exploring):
        shaper = shaping.combine(penalty=Penalty(exploring=exploring))
        settings = {"num_envs": 64, "minibatch_size": 128, "learning_rate": 0.01, "gamma": 0.0}
        agent = compiled(JaxScript((1, 2), "terminated"), shaper, barrier_weight=0.5, **settings)
        return -np.mean([agent.iterate(10**9)[0]["reward/penalty"] for _ in range(40)][20:])

    # With standardised advantages the loss is p / sqrt(p (1 - p)) - w log(p (1 - p)) / 2, at a
    # fixed root. For w = 0.5 it is least where sqrt(p (1 - p)) = (1 - 2 p) / 4, so p = 0.053.
    assert share_of_action(1.0) == pytest.approx(0.053, abs=0.015)
    assert share_of_action(0.0) < 0.005
