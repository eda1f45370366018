import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envs import catalog
from envs.classic_tasks.gridworld import GridWorld
from envs.classic_tasks.small_tasks import TASKS
from shaping.core.mdp import MDP


@pytest.mark.parametrize("env_id", TASKS)
def test_each_passes_gymnasiums_checker_and_keeps_its_limit(env_id):
    check_env(catalog.make(env_id).unwrapped, skip_render_check=True)
    env = catalog.make(env_id, max_episode_steps=3)
    env.reset(seed=0)
    assert [env.step(0 * env.action_space.sample())[3] for _ in range(3)] == [False, False, True]
    assert catalog.find(env_id, max_episode_steps=3).compiled.make().max_episode_steps == 3


def test_the_grid_world_slips_one_time_in_ten_and_pays_at_its_goal():
    keys = jax.random.split(jax.random.key(0), 20_000)
    step = jax.vmap(GridWorld().step, (0, None, None))
    (places, _), reward, terminated, _ = step(keys, (np.float32([0.665, 0.845]), 0), 1)
    assert terminated.mean() == pytest.approx(0.925, abs=0.006)
    assert len(np.unique(places, axis=0)) == 4
    np.testing.assert_allclose(reward, np.where(terminated, 99.9, -0.1))


def test_a_table_is_played_with_its_own_chances():
    env, mdp = catalog.find("FourRooms-v0").compiled.make(), MDP.of(catalog.make("FourRooms-v0"))
    keys = jax.random.split(jax.random.key(0), 20_000)
    (states, _), *_ = jax.vmap(env.step, (0, None, None))(keys, (3, 0), 3)  # beside two walls
    np.testing.assert_allclose(
        np.bincount(states, minlength=49) / 20_000, mdp.chances[3, 3], atol=0.01
    )
    assert mdp.chances[3, 3, [2, 3, 10]] == pytest.approx([0.1 / 3, 0.2 / 3, 0.9])


def test_the_chains_far_end_is_worth_more_than_its_distractor():
    mdp = MDP.of(catalog.make("Chain-v0"))
    assert mdp.start.argmax() == 40
    assert {*map(tuple, np.argwhere(mdp.reward))} == {(25, 0), (60, 1)}
    assert mdp.optimal_values(0.99).argmax(axis=1).all()
