import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envs import catalog
from shaping.on_host import OnHost


def pump_car(obs):
    return 2 if obs[1] >= 0 else 0


def pump_pendulum(obs):
    return np.float32([2 if obs[2] >= 0 else -2])


@pytest.mark.parametrize(
    ("env_id", "policy", "fields"),
    [
        ("MountainCar-v0", pump_car, ("position", "velocity")),
        ("SparsePendulum-v0", pump_pendulum, ("theta", "theta_dot")),
    ],
)
def test_the_compiled_task_follows_gymnasiums(env_id, policy, fields):
    task, key = catalog.find(env_id), jax.random.key(0)
    real, compiled = task.make(), task.compiled.make()
    step = jax.jit(compiled.step)
    (obs, _), state = real.reset(seed=0), compiled.reset(key)
    np.testing.assert_allclose(compiled.observe(state)[0], obs, atol=0.2)
    ends, successes = [False], 0
    while not any(ends):
        # Each step starts from the real state, so that rounding does not add up.
        inner = state[1].replace(**dict(zip(fields, np.float32(real.unwrapped.state), strict=True)))
        state, *outcome = step(key, (obs, inner), policy(obs))
        obs, reward, *ends, info = real.step(policy(obs))
        np.testing.assert_allclose(compiled.observe(state)[0], obs, atol=1e-4)
        assert outcome == [reward, *ends]
        assert compiled.observe(state)[1]["is_success"] == info["is_success"]
        successes += info["is_success"]
    assert successes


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
