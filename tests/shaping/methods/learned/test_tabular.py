import functools

import gymnasium as gym
import jax
import numpy as np
import pytest
import scipy.optimize

import shaping
from envs import catalog
from shaping.core.mdp import MDP, is_optimal
from shaping.methods.learned.designs import Teacher
from shaping.methods.learned.teacher import ExpRD
from tests.toys import Corridor, Script, frozen_lake, play_episode

HORIZONS = (1, 4, 8)


def random_mdp(seed, states=6, actions=3):
    random = np.random.default_rng(seed)
    onward = random.dirichlet(np.full(states, 0.2), (states, actions))
    reward = np.zeros((states, actions))
    reward[-1] = random.uniform(size=actions)
    return MDP.from_chances(onward, reward, np.eye(states)[0])


def value_iteration(mdp, reward, gamma):
    q = np.zeros_like(reward)
    for _ in range(2000):
        q = reward + gamma * mdp.chances @ q.max(axis=1)
    return q


def assert_keeps_the_optimal_policy(mdp, design, gamma):
    truly = is_optimal(value_iteration(mdp, mdp.reward, gamma))
    assert (truly | ~is_optimal(value_iteration(mdp, design, gamma))).all()


def test_a_toy_text_table_is_solved():
    mdp = MDP.of(gym.make("FrozenLake-v1", is_slippery=False))
    assert mdp.optimal_values(0.9)[0].max() == pytest.approx(0.9**5)
    assert mdp.occupancy(mdp.taking([0] * 16), 0.9)[0] == pytest.approx(10)


@pytest.mark.parametrize("mdp", [MDP.of(frozen_lake()), *map(random_mdp, range(3))])
def test_exprd_keeps_the_optimal_policy_and_gains_from_each_state(mdp):
    teacher, losses = Teacher(mdp, 0.9, 1.0), []
    for budget in 0, 1, 2, 1000:
        design, loss = teacher.explicable(budget, HORIZONS)
        assert_keeps_the_optimal_policy(mdp, design, 0.9)
        assert design.any(axis=1).sum() <= mdp.reward.any(axis=1).sum() + budget
        assert abs(design).max() <= 1 + 1e-9
        losses.append(loss)
    assert (np.diff(losses) <= 1e-9).all()
    assert losses[-1] < losses[0] or losses[0] < 1e-9


def test_exprd_is_as_good_where_rounding_stops_the_simplex_method(monkeypatch):
    mdp, solve = random_mdp(0), scipy.optimize.linprog
    expected = Teacher(mdp, 0.9, 1.0).explicable(1, HORIZONS)[1]

    def linprog(*programme, method="highs", **settings):
        if method == "highs-ipm":
            return solve(*programme, method=method, **settings)
        return scipy.optimize.OptimizeResult(success=False, status=4, message="Unknown")

    monkeypatch.setattr(scipy.optimize, "linprog", linprog)
    design, loss = Teacher(mdp, 0.9, 1.0).explicable(1, HORIZONS)
    assert_keeps_the_optimal_policy(mdp, design, 0.9)
    assert loss == pytest.approx(expected)


@pytest.mark.integration
def test_exprd_designs_the_four_rooms_at_its_default_budget():
    mdp = MDP.of(catalog.make("FourRooms-v0"))
    design, _ = Teacher(mdp, 0.95, 10.0).explicable(ExpRD.budget, ExpRD.horizons)
    assert_keeps_the_optimal_policy(mdp, design, 0.95)


@pytest.mark.parametrize("seed", range(3))
def test_expadard_keeps_the_optimal_policy_and_follows_its_coefficients(seed):
    mdp, random = random_mdp(seed), np.random.default_rng(seed)
    teacher, policy = Teacher(mdp, 0.9, 1.0), random.dirichlet(np.ones(3), 6)
    assert_keeps_the_optimal_policy(mdp, teacher.adaptive(policy), 0.9)

    def centred(table):
        return table - (policy * table).sum(axis=1, keepdims=True)

    reward, gain = random.normal(size=(6, 3)), teacher.informativeness(policy)
    visits = mdp.occupancy(teacher.target, 0.9) * mdp.occupancy(policy, 0.9)
    objective = visits[:, None] * policy**2 * centred(teacher.advantage) * centred(reward)
    assert (gain * reward).sum() == pytest.approx(objective.sum())
    teacher.gaps -= 1e6  # so that only the bound is left
    clear = abs(gain) > 1e-6 * abs(gain).max()
    assert (teacher.adaptive(policy) == np.sign(gain))[clear].all()


@pytest.mark.parametrize("name", ["exprd", "expadard"])
def test_a_wrapper_pays_the_design(name):
    task = functools.partial(gym.make, "FrozenLake-v1", is_slippery=False)
    settings = {"budget": 2} if name == "exprd" else {}
    env = shaping.wrap(task(), shaping.make(name, task=task, **settings), gamma=0.9, update_every=3)
    mdp, paid = MDP.of(env), []
    env.reset(seed=0)
    for state, action in zip([0, 4, 8, 9, 13, 14], [1, 1, 2, 1, 2, 2], strict=True):
        env.shaper.prepare()
        design = np.asarray(env.shaper.state.shared["bonus"]) + mdp.reward
        assert_keeps_the_optimal_policy(mdp, design.astype(float), 0.9)
        paid.append(env.step(action)[1])
        assert paid[-1] == pytest.approx(design[state, action])
    assert any(paid[:-1])
    assert env.shaper.state.shared["designs"] == (1 if name == "exprd" else 3)


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        (Corridor, {}, "no table of transitions"),
        (functools.partial(gym.make, "Taxi-v3"), {}, "at most 2500 state-action pairs"),
        (frozen_lake, {"limit": 1e-6}, "Raise the shaper's limit"),
    ],
)
def test_a_teacher_refuses_what_it_cannot_design(task, settings, message):
    with pytest.raises(shaping.ShapingError, match=message):
        play_episode(shaping.wrap(task(), shaping.make("exprd", task=task, **settings), gamma=0.9))


def test_explors_pays_1_for_a_new_state_half_at_the_fourth_visit_and_none_at_the_end():
    shaper = shaping.make("explors", bonus=1)
    env = shaping.wrap(Script(([0, 1, 1, 1, 1, 2], "terminated")), shaper)
    assert play_episode(env) == pytest.approx([1, 2**-0.5, 3**-0.5, 0.5, 0])
    env.shaper.freeze()
    assert play_episode(env)[:2] == pytest.approx([5**-0.5] * 2)


@pytest.mark.parametrize(("ending", "onward"), [("terminated", 0), ("truncated", 1)])
def test_explors_first_update(ending, onward):
    settings = {"bonus": 0, "learning_rate": 0.1, "critic_rate": 0.5, "gamma": 0.9}
    shaper = shaping.make("explors", **settings)
    env = shaping.wrap(Script(([0, 1, 2], ending), reward=1.0), shaper, update_every=2)
    env.reset()
    tables = env.shaper.state.shared
    env.shaper.state = shaping.State(tables.replace(value=tables.value + 1))
    env.step(0), env.step(0)
    tables = jax.device_get(env.shaper.state.shared)
    gains = np.array([0.9 * (1 + 0.9 * onward), 0.9 * onward])  # G - V
    chance = 26 / 51
    assert play_episode(env) == pytest.approx(1 + 0.1 * chance * gains * (1 - chance), abs=1e-6)
    np.testing.assert_allclose(tables.reward.sum(axis=1), 0, atol=1e-7)
    assert tables.value.max() == pytest.approx(1 + gains[0] / 2)


def test_explors_refuses_continuous_actions():
    with pytest.raises(shaping.ShapingError, match="Use Discrete actions"):
        shaping.wrap(catalog.make("Pendulum-v1"), "explors")
