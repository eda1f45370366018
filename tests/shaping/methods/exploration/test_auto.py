import itertools

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import shaping
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.settings import PPOSettings
from shaping.utils.spaces import default_encoding
from tests.toys import Script, play_episode


class Walk(gym.Env):
    """A random walk in the plane, whatever the action. Every episode of 40 steps ends alike."""

    action_space = spaces.Discrete(2)

    def __init__(self, unit=1.0, origin=0.0, cost=0.0, prize=0.0, on_grid=False):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.unit, self.origin, self.cost, self.prize = unit, origin, cost, prize
        self.on_grid, self.rng = on_grid, np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        self.place, self.t = np.zeros(2), 0
        return self.origin + self.unit * self.place, {}

    def step(self, action):
        move = self.rng.normal(size=2)
        self.place, self.t = self.place + (np.sign(move) if self.on_grid else move), self.t + 1
        reward = self.prize * (self.t == 40) - self.cost
        return self.origin + self.unit * self.place, reward, False, self.t == 40, {}


def bonuses(env, episodes=10, task_weight=None, **settings):
    shaper = shaping.make("auto", capacity=64, **settings)
    env = shaping.wrap(env, shaper, gamma=0.99, task_weight=task_weight, update_every=40)
    paid = []
    for _ in range(episodes):
        env.reset()
        paid.append([env.step(0)[-1]["shaping"]["auto"] for _ in range(40)])
    return np.array(paid), env.shaper.summary()


def test_the_observations_unit_and_origin_change_no_bonus():
    plain, _ = bonuses(Walk())
    other, _ = bonuses(Walk(unit=np.array([1e-3, 1e4]), origin=1e9))
    assert plain[2:].mean() == pytest.approx(0.1 / 100, rel=0.5)
    np.testing.assert_allclose(other, plain, rtol=0.02, atol=1e-5)


@pytest.mark.parametrize(
    ("task", "task_weight", "factor"),
    [({"prize": 100}, None, 100), ({"prize": 1, "cost": 1}, None, 100), ({"prize": 1}, 0.5, 0.5)],
)
def test_the_bonus_follows_the_scale_of_the_tasks_reward(task, task_weight, factor):
    plain, _ = bonuses(Walk(prize=1), fade=False)
    scaled, _ = bonuses(Walk(**task), task_weight=task_weight, fade=False)
    np.testing.assert_allclose(scaled[1:], factor * plain[1:], rtol=1e-4)


def test_the_bonus_fades_with_the_share_of_paid_episodes_unless_the_task_is_switched_off():
    unpaid, paid = (bonuses(Walk(prize=prize), 30)[0][:, :-1] for prize in (0, 1))
    left = 1 - (1 - 0.98 ** np.arange(30)) / 0.9
    np.testing.assert_allclose(paid, left[:, None] * unpaid, rtol=1e-3)
    switched_off, _ = bonuses(Walk(prize=7), 30, task_weight=0)
    np.testing.assert_allclose(switched_off[:, :-1], unpaid, rtol=1e-4)


class Pit(Walk):
    """Each episode terminates, and says whether that was a success."""

    def __init__(self, outcome):
        super().__init__(cost=2.0)
        self.outcome = outcome

    def step(self, action):
        obs, reward, _, ended, _ = super().step(action)
        return obs, reward, ended, False, self.outcome


@pytest.mark.parametrize("key", ["is_success", "success"])
def test_dying_saves_no_running_cost_and_does_not_fade_the_bonus(key):
    alive, _ = bonuses(Walk(cost=2.0))
    dying, _ = bonuses(Pit({key: False}))
    np.testing.assert_allclose(dying[1:], alive[1:] - 2 * 100 * (np.arange(40) == 39), rtol=1e-4)


@pytest.mark.parametrize("outcome", [{"is_success": True}, {}, {"success": "who knows"}])
def test_any_other_end_of_a_running_cost_is_a_payment(outcome):
    alive, ending = bonuses(Walk(cost=2.0))[0], bonuses(Pit(outcome))[0]
    left = 1 - (1 - 0.98 ** np.arange(1, 9)) / 0.9  # the first episode only shows the cost
    np.testing.assert_allclose(ending[2:, :-1], left[:, None] * alive[2:, :-1], rtol=1e-3)


def test_neither_waiting_nor_going_back_is_paid():
    there_and_back = [0, 1.3, 1.7, 3.1, 3.1, 3.1, 1.7, 1.3, 0, -1.1]
    env = shaping.wrap(Script((there_and_back, "terminated")), "auto")
    for _ in range(20):
        paid = play_episode(env)
    assert [bonus > 0 for bonus in paid] == [True] * 3 + [False] * 5 + [True]


def test_an_entry_that_changes_for_the_first_time_is_paid():
    class OneHot(Walk):
        def step(self, action):
            self.t += 1
            return np.eye(41)[self.t], 0.0, False, self.t == 40, {}

        def reset(self, *, seed=None, options=None):
            self.t = 0
            return np.eye(41)[0], {}

    env = OneHot()
    env.observation_space = spaces.Box(0, 1, (41,), np.float64)
    assert (bonuses(env, episodes=1)[0] > 0).all()


def test_a_place_that_the_run_has_not_seen_is_paid_most():
    known, new = ([0, 1.1, 1.9, 3.2], "truncated"), ([0, -1.1, -1.9, -3.2], "truncated")
    env = shaping.wrap(Script(*[known] * 20, new), "auto", update_every=6)
    *_, usual, rare = (play_episode(env) for _ in range(21))
    assert all(first > 5 * again > 0 for first, again in zip(rare, usual, strict=True))


@pytest.mark.parametrize(
    ("on_grid", "choice"), [(True, "Observations repeat exactly"), (False, "seldom repeat")]
)
def test_it_says_once_what_it_chose(on_grid, choice, capsys):
    _, summary = bonuses(Walk(on_grid=on_grid, cost=2), 60)
    assert choice in summary["notes"][0]
    assert "a return of 200 " in summary["notes"][1]
    assert capsys.readouterr().err.splitlines() == summary["notes"]


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_a_dense_task_gets_no_bonus(name):
    env = shaping.wrap(gym.make(name), "auto")
    env.reset(seed=0), env.action_space.seed(0)
    paid = []
    for _ in range(2400):
        *_, terminated, truncated, info = env.step(env.action_space.sample())
        paid.append(info["shaping"]["auto"])
        if terminated or truncated:
            env.reset()
    assert not any(paid[512:])
    assert ["dense" in note for note in env.shaper.summary()["notes"]] == [True]


class Sampled(gym.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space, length):
        self.observation_space, self.ends = space, itertools.cycle([False] * length + [True])
        space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, next(self.ends), False, {}


MIXED = spaces.Dict(
    view=spaces.Box(0, 255, (2, 40, 40, 3), np.uint8),
    flags=spaces.MultiBinary(3),
    parts=spaces.Tuple([spaces.Discrete(4, start=-2), spaces.Box(-1e30, 1e30, ())]),
    words=spaces.Text(5),
)


@pytest.mark.parametrize(
    ("space", "waits", "pays"),
    [(MIXED, 9, True), (spaces.Box(3, 3, (2,)), 9, False), (spaces.Box(0, 1, (2,)), 0, True)],
)
def test_odd_observations_and_episodes_get_a_bonus_of_the_usual_size(space, waits, pays):
    env = shaping.wrap(Sampled(space, waits), shaping.make("auto", capacity=16), update_every=20)
    paid = [bonus for _ in range(100 // (waits + 1)) for bonus in play_episode(env)]
    assert np.mean(paid) == pytest.approx(0.001 * pays, rel=0.9)


def test_text_alone_is_refused_with_the_remedy():
    with pytest.raises(shaping.ShapingError, match=r"only text.*encoder"):
        shaping.wrap(Sampled(spaces.Dict(words=spaces.Text(5)), 3), "auto")


class Hairpins(shaping.JaxEnv):
    """Three corridors in a zigzag, seen in large units beside a velocity, a clock and noise."""

    cost: float = 0.0
    prize: float = 1.0

    observation_space = spaces.Box(-np.inf, np.inf, (6,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, key):
        return jnp.full(2, 0.5), jnp.zeros(2), jnp.zeros(()), jnp.zeros(())

    def step(self, key, state, action):
        place, velocity, t, _ = state
        velocity = 0.8 * velocity + 0.05 * action.clip(-1, 1)
        for axis in range(2):
            x, y = moved = place.at[axis].add(velocity[axis])
            inside = (x > 0) & (x < 6) & (y > 0) & (y < 5)
            is_open = inside & ~((y // 1 == 1) & (x < 5)) & ~((y // 1 == 3) & (x > 1))
            place, velocity = jnp.where(is_open, moved, place), velocity.at[axis].multiply(is_open)
        after, won = (place, velocity, t + 1, jax.random.normal(key)), self._has_won(place)
        return after, self.prize * won - self.cost, won, ~won & (t >= 250)

    def observe(self, state):
        place, velocity, t, noise = state
        obs = jnp.r_[1000 + 300 * place, velocity, t, noise]
        return obs, {"is_success": self._has_won(place)}

    def _has_won(self, place):
        return (place > jnp.array([5, 4])).all()


def final_success(env, name, steps=500_000):
    encoding = default_encoding(env.observation_space)
    agent, recent = CompiledPPO(PPOSettings(), env, encoding, shaping.make(name)), [0.0] * 50
    while agent.steps < steps and np.mean(recent[-50:]) < 0.9:
        (row,) = agent.iterate(steps)
        recent += [row.get("episode/success")] * row["episodes"]
    return np.mean(recent[-50:])


@pytest.mark.integration
def test_it_solves_a_maze_in_any_unit_that_ppo_alone_does_not():
    assert final_success(Hairpins(), "none") == 0
    for env in Hairpins(), Hairpins(prize=100.0), Hairpins(cost=1.0, prize=0.0):
        assert final_success(env, "auto") >= 0.9
