"""A default weight is a share of what the task has at stake."""

import gymnasium as gym
import jax.numpy as jnp
import pytest

import shaping
from experiments.run import main
from experiments.sweep.space import Space
from tests.experiments.run_files import summary
from tests.toys import Script, play_episode


def last_bonus(shaper, step=0.0, prize=0.0, saved=None):
    base = Script(([*range(7)], "terminated"), reward=step)
    ends = gym.wrappers.TransformReward(base, lambda reward: reward + prize * (base.t == 6))
    env = shaping.wrap(ends, shaper, gamma=0.99, update_every=6)
    if saved:
        env.shaper.load(saved)
    return [play_episode(env) for _ in range(4)][-1][0] - step


@pytest.mark.parametrize(
    ("step", "prize", "unit"), [(0, 0, 1), (0, 100, 100), (-1, 0, 100), (50, 0, 1), (0.01, 0, 0.01)]
)
def test_the_default_follows_the_task_and_a_stated_weight_does_not(step, prize, unit):
    def first_visit(**settings):
        return last_bonus(shaping.make("first_visit", **settings), step, prize)

    assert first_visit() == pytest.approx(0.006 * unit, 1e-4)
    assert first_visit(weight=0.006) == pytest.approx(0.006, 1e-4)
    assert first_visit(weight=0.012, unit=None) == pytest.approx(0.012 * unit, 1e-4)


def test_a_shaper_that_was_saved_with_an_absolute_weight_keeps_it(tmp_path):
    absolute = shaping.make("first_visit", weight=0.006)
    shaping.wrap(Script(), absolute).shaper.save(saved := tmp_path / "shaper.npz")
    assert last_bonus("first_visit", step=-1, saved=saved) == pytest.approx(0.006, 1e-4)


def test_a_sweep_around_the_default_weight_keeps_its_unit():
    assert (
        Space.of({"env": "Acrobot-v1", "shaping": "count"}).fixed["count"]["shaping.unit"] is None
    )


class Hall(shaping.JaxEnv):
    """Twenty steps to the far end. Of four actions, only the last leads there."""

    prize: float = 1.0
    cost: float = 0.0

    observation_space, action_space = gym.spaces.Discrete(21), gym.spaces.Discrete(4)

    def reset(self, key):
        return 0, 0

    def step(self, key, state, action):
        cell, steps = jnp.maximum(0, state[0] + jnp.where(action == 3, 1, -1)), state[1] + 1
        return (cell, steps), self.prize * (cell == 20) - self.cost, cell == 20, steps == 40

    def observe(self, state):
        return state[0], {"is_success": state[0] == 20}


@pytest.mark.integration
@pytest.mark.parametrize(("prize", "cost"), [(100, 0), (0.01, 0), (0, 100)])
def test_a_default_bonus_solves_a_sparse_task_in_any_units(prize, cost, tmp_path):
    task = [f"env={__name__}:Hall", f"env.prize={prize}", f"env.cost={cost}", "eval_episodes=20"]
    assert main([*task, "shaping=first_visit", "steps=1e5", f"out={tmp_path}"]) == 0
    assert summary(tmp_path)["success_rate"] > 0.9
