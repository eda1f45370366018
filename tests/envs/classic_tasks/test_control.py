import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import shaping
from envs import catalog
from envs.classic_tasks import control_hints
from shaping.runtime.on_host import OnHost


def pump_car(obs):
    return 2 if obs[1] >= 0 else 0


def pump_pendulum(obs):
    return np.float32([2 if obs[2] >= 0 else -2])


@pytest.mark.parametrize(
    ("env_id", "policy", "fields"),
    [
        ("MountainCar-v0", pump_car, ("position", "velocity")),
        ("SparseMountainCar-v0", pump_car, ("position", "velocity")),
        (
            "SparseAcrobot-v0",
            lambda obs: 2 * int(obs[5] > 0),
            ("joint_angle1", "joint_angle2", "velocity_1", "velocity_2"),
        ),
        *[
            (env_id, pump_pendulum, ("theta", "theta_dot"))
            for env_id in (
                "SparsePendulum-v0",
                "WeakPendulum-v0",
                "DelayedPendulum-v0",
                "Pendulum-v1",
            )
        ],
        ("CartPole-v1", lambda obs: int(obs[2] > 0), ("x", "x_dot", "theta", "theta_dot")),
    ],
)
def test_the_compiled_task_follows_gymnasiums(env_id, policy, fields):
    task, key = catalog.find(env_id), jax.random.key(0)
    real, compiled = task.make(), task.compiled.make()
    step = jax.jit(compiled.step)
    (obs, _), state = real.reset(seed=0), compiled.reset(key)
    if env_id not in ("Pendulum-v1", "DelayedPendulum-v0"):  # which start anywhere
        np.testing.assert_allclose(compiled.observe(state)[0], obs, atol=0.2)
    ends, paid = [False], 0
    while not any(ends):
        # Each step starts from the real state, so that rounding does not add up.
        inner = state[1].replace(**dict(zip(fields, np.float32(real.unwrapped.state), strict=True)))
        state, *outcome = step(key, (obs, inner, *state[2:]), policy(obs))
        obs, reward, *ends, info = real.step(policy(obs))
        np.testing.assert_allclose(compiled.observe(state)[0], obs, atol=1e-4)
        assert [*map(float, outcome)] == pytest.approx([reward, *map(float, ends)], rel=1e-4)
        facts = {name: float(value) for name, value in compiled.observe(state)[1].items()}
        assert facts == pytest.approx({name: float(info[name]) for name in info}, abs=1e-3)
        paid += abs(reward)
    assert paid


def test_the_acrobots_potential_is_conserved_without_torque():
    env, energy = catalog.make("SparseAcrobot-v0"), control_hints.acrobot_energy
    env.reset(seed=0)
    env.unwrapped.state = np.array([1.0, -1.0, 0.5, 1.0])
    seen = [energy(env.step(1)[0]) for _ in range(10)]
    assert seen == pytest.approx([seen[0]] * 10, abs=2e-3)


def test_the_delayed_pendulum_pays_the_same_return_in_ten_parts():
    rewards = []
    for env in map(catalog.make, ("Pendulum-v1", "DelayedPendulum-v0")):
        env.reset(seed=0)
        rewards.append([env.step(np.ones(1, np.float32))[1] for _ in range(200)])
    assert np.flatnonzero(rewards[1]).tolist() == list(range(19, 200, 20))
    assert sum(rewards[1]) == pytest.approx(sum(rewards[0]))


@pytest.mark.parametrize(
    ("env_id", "obs", "action", "next_obs", "terminated", "paid"),
    [
        ("CartPole-v1", [0, 0, 0.1, -0.9], 1, None, False, (5, -5)),
        ("CartPole-v1", [0, 0, 0.1, -1.1], 1, None, False, (-1, 1)),
        ("CartPole-v1", [0, 0, 0.1, 0], 1, None, True, (0, 0)),
        ("MountainCar-v0", [0, -0.01], 0, [0, -0.02], False, (1, 0.2)),
        ("MountainCar-v0", [0, -0.01], 1, [0, 0.03], False, (-1, 0.3)),
        ("Pendulum-v1", None, 0, [-1, 0, -(30**0.5)], False, (-5, 3 * 30**0.5)),
        # Sub-steps end at 0.35, 0.395, 0.44 and 0.485.
        ("GridWorld-v0", [0.305, 0.5], 1, [0.485, 0.5], False, (-1.37675, 100)),
    ],
)
def test_the_heuristics(env_id, obs, action, next_obs, terminated, paid):
    obs, next_obs = (np.float32(x or 0) for x in (obs, next_obs))
    step = shaping.Transition(obs, action, 0.0, next_obs, terminated, False, True, (), ())
    for heuristic, expected in zip(
        catalog.find(env_id).shaper_defaults["aux"].values(), paid, strict=True
    ):
        assert heuristic(step) == pytest.approx(expected, rel=1e-5)
        assert jax.jit(heuristic)(step) == pytest.approx(expected, rel=1e-5)


def test_gymnax_truncates_with_the_true_last_observation():
    env = catalog.make("gymnax/mountaincar-v0", max_episode_steps=60)
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(60)]
    assert [step[2:4] for step in steps] == [(False, False)] * 59 + [(False, True)]
    (before, _), (last, speed) = steps[-2][0], steps[-1][0]
    assert last == pytest.approx(before + speed, abs=1e-6)
    assert speed != 0


def test_gymnax_terminates_with_the_true_last_observation():
    env = catalog.make("gymnax/CartPole-v1")
    env.reset(seed=0)
    while not (step := env.step(1))[2]:
        assert abs(step[0][2]) < 0.21
    assert abs(step[0][2]) > 0.2
    assert not step[3]


@pytest.mark.parametrize("name", ["gymnax/Pendulum-v1", "tests.toys:JaxCorridor"])
@pytest.mark.filterwarnings("ignore:.*symmetric")
def test_a_compiled_environment_passes_gymnasiums_checker_on_the_host(name):
    env = catalog.make(name)
    assert isinstance(env, OnHost)
    check_env(env, skip_render_check=True)
