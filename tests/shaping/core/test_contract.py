import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from shaping.core.contract import Extras
from shaping.memory.tables import ValueTable
from shaping.runtime.observations import ObsBatch
from shaping.runtime.stateful_shaper import StatefulShaper
from tests.toys import Script, mentions_goal, play_episode, raw

WALK = ([0, 1, 1, 2], "terminated")
SPEC = shaping.Spec(Script.observation_space, Script.action_space, num_envs=1)


class MeanObservation(shaping.Shaper):
    """Pays the mean observation of the last rollout."""

    def init(self, key, spec):
        return shaping.State(shared=jnp.zeros(()))

    def score(self, state, transition, record):
        return jnp.full_like(transition.reward, state.shared)

    def update(self, state, rollout, key):
        return state.replace(shared=rollout.next_obs.mean()), {"rows": len(rollout.reward)}


class Advantage(shaping.Shaper):
    needs = frozenset({"critic"})

    def score(self, state, transition, record):
        return jnp.ones_like(transition.reward)

    def relabel(self, state, rollout, streams, extras):
        return state, {
            self.name: streams[self.name] + extras.value[self.name] + extras.value["task"]
        }


def test_updates_follow_scoring_on_schedule():
    env = shaping.wrap(Script(([0, 1, 3, 5, 7, 9], "truncated")), MeanObservation(), update_every=2)
    assert play_episode(env) == [0, 0, 2, 2, 6]
    assert env.shaper.metrics == {"rows": 2}


def test_streams_keep_their_names_through_nested_sums():
    inner = shaping.combine(a=shaping.make("first_visit", weight=2), b=MeanObservation())
    shaper = shaping.combine(inner=inner, slope=shaping.Potential(lambda obs: obs[0], gamma=0.5))
    env = shaping.wrap(Script(WALK, reward=1.0), shaper, task_weight=10, update_every=1)
    env.reset()
    _, reward, *_, info = env.step(0)
    assert info["shaping"] == {"inner/a": 2.0, "inner/b": 0.0, "slope": 0.5}
    assert (reward, info["task_reward"]) == (12.5, 1.0)
    assert env.step(0)[-1]["shaping"]["inner/b"] == 1.0


def test_a_member_with_several_streams_keeps_them_all():
    class Two(shaping.Shaper):
        def streams(self, state, transition, record):
            return {"a": transition.reward + 1, "b": transition.reward + 10}

    env = shaping.wrap(Script(WALK), shaping.combine(two=Two()))
    env.reset()
    assert env.step(0)[-1]["shaping"] == {"two/a": 1, "two/b": 10}


def test_a_feature_can_read_a_whole_transition():
    def climb(t):
        return t.next_obs[0] - t.obs[0] + 10 * t.terminated + 100 * t.reward + t.action

    class Climb(shaping.Shaper):
        def features(self):
            return shaping.Feature(climb, np.float32, of_transition=True, at_reset=0)

        def score(self, state, transition, record):
            return transition.next_features

    env = shaping.wrap(Script(WALK, reward=1.0), Climb(), task_weight=0)
    assert play_episode(env) == play_episode(env) == [101, 100, 111]


def test_relabel_sees_the_critic_and_only_its_own_stream():
    shaper = shaping.combine(outer=shaping.combine(critic=Advantage()), plain=MeanObservation())
    spec = shaping.Spec(SPEC.observation_space, SPEC.action_space, 1, offers=frozenset({"critic"}))
    stateful = StatefulShaper(shaper, spec, seed=0)
    zero, no, features = np.zeros((2, 1), np.float32), np.zeros((2, 1), bool), shaper.features()
    rollout = shaping.Transition(zero, zero, zero, zero, no, no, ~no, features, features)
    heads = {"task": zero + 2, "outer/critic": zero + 3, "plain": zero + 100}
    streams = stateful.shape(rollout, ObsBatch(zero, features), Extras(heads, heads, zero, zero))
    assert {name: value.tolist() for name, value in streams.items()} == {
        "outer/critic": [[6], [6]],
        "plain": [[0], [0]],
    }


def test_a_wrapper_refuses_a_method_that_needs_the_critic():
    with pytest.raises(shaping.ShapingError, match="needs the agent's critic"):
        shaping.wrap(Script(WALK), shaping.combine(inside=Advantage()))


def test_a_wrapper_refuses_a_method_that_relabels():
    relabelling = type("Late", (shaping.Shaper,), {"relabel": Advantage.relabel})
    with pytest.raises(shaping.ShapingError, match="needs the agent's rollouts"):
        shaping.wrap(Script(WALK), relabelling())


def test_a_score_that_would_broadcast_is_refused():
    class Column(shaping.Shaper):
        def score(self, state, transition, record):
            return transition.next_obs

    with pytest.raises(shaping.ShapingError, match=r"Column\.score returned shape \(1, 1\)"):
        play_episode(shaping.wrap(Script(WALK), Column()))


def test_a_reward_that_is_not_finite_names_its_stream_and_step():
    class Logarithm(shaping.Shaper):
        def score(self, state, transition, record):
            return jnp.log(2 - transition.next_obs[:, 0])

    with pytest.raises(shaping.ShapingError, match="'log' is -inf at step 3"):
        play_episode(shaping.wrap(Script(WALK), shaping.combine(log=Logarithm())))


def test_replay_rescores_a_record_with_the_current_model():
    shaper = shaping.make("oni", goal="x", judge=mentions_goal)
    seen = jax.tree.map(lambda x: x[None], {"caption": shaper.features()["caption"].encode("x")})
    zero, no = np.zeros(1), np.zeros(1, bool)
    transition = shaping.Transition(zero, zero, zero, zero, no, no, ~no, seen, seen)
    state = shaper.init(jax.random.key(0), SPEC)
    state, _, _ = shaper.step(state, transition)
    state, streams, record = shaper.step(state, transition)
    assert streams["oni"] == 0
    labelled = state.replace(shared=ValueTable.create(16).put(seen["caption"].key, zero + 1))
    assert shaper.score(labelled, transition, record) == pytest.approx(0.4 / 8)


def test_a_sweep_can_map_over_a_shapers_numbers():
    zero, no = np.zeros(1), np.zeros(1, bool)
    transition = shaping.Transition(zero, zero, zero, zero, no, no, ~no, (), ())
    count = raw("count", capacity=16)
    shapers = jax.tree.map(lambda *x: jnp.array(x), count, count.replace(weight=3.0))
    state = count.init(jax.random.key(0), SPEC)
    scores = jax.vmap(lambda s: s.score(state, transition, jnp.array([4.0])))(shapers)
    assert scores.tolist() == [[0.5], [1.5]]


def test_the_check_asks_for_the_environment_whose_info_a_method_reads():
    shaper = shaping.make("count", key="prob")
    with pytest.raises(shaping.ShapingError, match="Pass your environment"):
        shaping.check_shaper(shaper)
    shaping.check_shaper(shaper, "FrozenLake-v1")
