"""Value heads, and the two methods that read them."""

import contextlib
import functools

import jax
import numpy as np
import pytest

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.heads import with_heads
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.settings import PPOSettings
from shaping.core.contract import Extras
from shaping.core.traits import Head
from shaping.guards.adops import ADOPS
from shaping.methods.exploration.airs import progress, upper_bounds
from shaping.utils.spaces import default_encoding
from tests.toys import JaxCorridor, JaxScript, Script, Wage, first_entry

SMALL = {"num_envs": 8, "rollout_steps": 16, "minibatch_size": 64, "hidden": (16,)}
SPEC = shaping.Spec(Script.observation_space, Script.action_space, 1, gamma=0.5)


def start(env, shaper, **settings):
    settings = PPOSettings(**SMALL | {"learning_rate": 1e-2} | settings)
    if isinstance(env, shaping.JaxEnv):
        return CompiledPPO(settings, env, default_encoding(env.observation_space), shaper)
    return HostPPO(settings, EnvFactory(env, default_encoding), shaper)


def train(agent, rollouts):
    with contextlib.closing(agent):
        return [agent.iterate(rollouts * 128)[0] for _ in range(rollouts)]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("ending", "task", "own"), [("terminated", 3, 1), ("truncated", 6, 1.25)])
def test_each_head_has_its_own_discount_and_its_own_ends(compiled, ending, task, own):
    # Each episode is one step. The task pays 1, and `summed` adds 2 to it.
    env = functools.partial(Script, ([0, 0], ending), reward=1.0)
    shaper = shaping.combine(summed=Wage(2.0), own=Wage(), runs_on=Wage())
    heads = {"own": Head(0.2), "runs_on": Head(0.75, episodic=False)}
    agent = start(
        JaxScript((0, 0), ending, 1.0) if compiled else env, shaper, gamma=0.5, heads=heads
    )
    train(agent, 50)
    (policy,) = agent.policies()
    seen = np.zeros((1, 2, 0)), np.zeros((1, 1)), np.ones(1, bool)
    assert policy._value(policy._weights, *seen)[0] == pytest.approx([task, own, 4], rel=0.03)


def test_a_stream_in_its_own_head_reaches_the_policy():
    class Left(Wage):
        def score(self, state, transition, record):
            return 1.0 * (transition.action == 0)

    rows = train(start(JaxCorridor(), Left(), heads={"wage": Head(episodic=False)}), 15)
    assert rows[-1]["reward/wage"] > 0.9


def test_rnd_asks_for_a_head_that_runs_on_and_the_user_decides():
    shaper = shaping.make("rnd+count")
    assert with_heads(PPOSettings(), shaper).heads == {"rnd": Head(0.99, episodic=False)}
    assert with_heads(PPOSettings(heads={"rnd": None}), shaper).heads == {"rnd": None}
    with pytest.raises(shaping.ShapingError, match="Did you mean 'count'"):
        with_heads(PPOSettings(heads={"cuont": Head()}), shaper)


@pytest.mark.parametrize("head", [Head(gamma=0.9), Head(episodic=False)])
def test_a_head_that_would_void_a_potential_is_refused(head):
    with pytest.raises(shaping.ShapingError, match=r"Leave out agent\.heads\.potential"):
        start(JaxCorridor(), shaping.Potential(first_entry), heads={"potential": head})


def relabelled(shaper, state, bonus, value, next_value, task_reward=0.0, terminated=False):
    """Relabel one step, given the values of the task's head and the stream's."""
    one = np.ones((1, 1), np.float32)
    ends = one == terminated, one == 0, one == 1
    heads = ({"task": one * v[0], shaper.name: one * v[1]} for v in (value, next_value))
    extras = Extras(*heads, one, one * task_reward)
    rollout = shaping.Transition(one, one, one, one, *ends, (), ())
    state, streams = shaper.relabel(state, rollout, {shaper.name: one * bonus}, extras)
    return state, streams[shaper.name].item()


@pytest.mark.parametrize(
    ("q", "bonus", "expected"), [(0.8, 1, 0.2499999), (0.8, 0.1, 0.1), (1.1, -0.3, -0.05)]
)
def test_adops_changes_only_a_bonus_that_would_overrule_the_task(q, bonus, expected):
    shaper = ADOPS(Wage(), gamma=0.9)
    state = shaper.init(jax.random.key(0), SPEC)
    paid = relabelled(shaper, state, bonus, (1, 0.5), (0.5, 0.5), task_reward=q - 0.45)[1]
    assert paid == pytest.approx(expected, abs=2e-7)


def test_adops_leaves_a_bonus_alone_until_the_task_has_paid():
    shaper = ADOPS(Wage(), gamma=0.9)
    assert relabelled(shaper, shaper.init(jax.random.key(0), SPEC), 0.25, (0, 5), (0, 1))[1] == 0.25


def test_adops_ignores_the_values_after_a_termination_and_can_ramp_up():
    shaper = ADOPS(Wage(), ramp=2, gamma=0.9)
    state, paid = shaper.init(jax.random.key(0), SPEC), []
    for _ in range(4):
        state, reward = relabelled(shaper, state, 1, (1, 0), (9, 9), 0.8, terminated=True)
        paid.append(reward)
    assert paid == pytest.approx([1, 0.6, 0.2, 0.2], abs=1e-6)


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:The bonus")
def test_adops_keeps_most_agents_on_task_under_a_wage_for_stalling():
    def final_success(**guard):
        env, settings = JaxCorridor(), PPOSettings(**SMALL, learning_rate=1e-2, gamma=0.9)
        wage = shaping.make("tests.toys:Wage", weight=0.25, **guard)
        encoding = default_encoding(env.observation_space)
        seeds = CompiledPPO(settings, env, encoding, wage, seeds=range(8))
        late = [seeds.iterate(60 * 128) for _ in range(60)][-10:]
        return np.mean([row["episode/success"] for rows in late for row in rows if row["episodes"]])

    assert final_success() < 0.05
    assert final_success(adops=True) > 0.4  # single seeds end anywhere from 0 to 1


def test_the_upper_bounds_of_airs():
    scores = upper_bounds(np.array([0.5, 0.45]), np.array([8, 2]), 0.1)
    assert scores.tolist() == pytest.approx([0.55365, 0.55730], abs=1e-5)


def test_airs_tries_each_arm_and_credits_it_with_the_rollout_after_its_update():
    shaper = shaping.make(
        "airs",
        arms={"a": Wage(), "b": Wage(), "c": Wage()},
        exploration=0.01,
        credit="value",
        hold=1,
    )
    state, chosen, worth = shaper.init(jax.random.key(0), SPEC), "", {"a": 0.2, "b": 0.7, "c": 0.4}
    for _ in range(8):
        value = worth.get(chosen[-1:], 100), -100
        state, _ = relabelled(shaper, state, 0, value, value)
        logged = shaper.diagnostics(state)
        (arm,) = (name for name in worth if logged[f"chosen/{name}"])
        chosen += arm
    assert chosen == "abcbbbbb"
    assert {name: logged[f"value/{name}"] for name in worth} == pytest.approx(worth)


def test_progress_adds_the_place_in_the_range_to_the_standardised_gain():
    worth, gain = np.array([[2.0, 4], [3, 0]]), np.array([[1.0, 5], [-1, 0]])
    kept = np.array([[True, True], [True, False]])
    assert progress(worth, gain, kept)[kept].tolist() == pytest.approx([1 / 3, 8 / 3, 1 / 6])


def test_airs_stays_with_the_arm_that_keeps_the_task_solved():
    shaper = shaping.make("airs", arms={"a": Wage(), "b": Wage()})
    state, chosen = shaper.init(jax.random.key(0), SPEC), []
    step = jax.jit(lambda state, worth: relabelled(shaper, state, 0, (worth, 0), (worth, 0))[0])
    for worth in np.clip(np.arange(-16, 400) / 30, 0, 1):  # it rises in b's first turn, and stays
        state = step(state, worth)
        chosen.append(int(state.shared["bandit"].arm))
    assert all(chosen[15:])


@pytest.mark.parametrize(
    "env", [JaxScript((0, 1), "truncated"), lambda: Script(([0, 1], "truncated"))]
)
def test_airs_pays_the_arm_that_it_logs(env):
    shaper = shaping.make("airs", arms={"none": shaping.make("none"), "wage": Wage(3.0)}, hold=2)
    rows = train(start(env, shaper), 6)
    assert [row["reward/airs"] for row in rows] == [3 * row["shaping/chosen/wage"] for row in rows]
    assert [row["shaping/chosen/wage"] for row in rows[:4]] == [0, 0, 1, 1]
    assert max(row["shaping/value/wage"] for row in rows) < 1  # the task pays nothing


class Lever(shaping.JaxEnv):
    """Pays 1 a step, and a tenth more for action 1. Any policy's value rises for a long time."""

    observation_space = action_space = Script.action_space

    def reset(self, key):
        return 0

    def step(self, key, t, action):
        return t + 1, 1 + 0.1 * action, False, t == 23

    def observe(self, t):
        return 0 * t, {}


class Bribe(Wage):
    action: int = 0

    def score(self, state, transition, record):
        return 0.3 * (transition.action == self.action)


@pytest.mark.integration
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.filterwarnings("ignore:The bonus")
def test_airs_follows_the_useful_arm_whichever_comes_first(first):
    shaper = shaping.make("airs", arms={"a": Bribe(action=first), "b": Bribe(action=1 - first)})
    settings = PPOSettings(**SMALL | {"learning_rate": 3e-3})
    encoding = default_encoding(Lever.observation_space)
    agent = CompiledPPO(settings, Lever(), encoding, shaper, seeds=range(6))
    paid = [[row["reward/task"] for row in agent.iterate(300 * 128)] for _ in range(300)]
    assert np.sum(np.mean(paid[-50:], axis=0) > 1.05) >= 5  # one may be trying the other arm
