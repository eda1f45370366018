"""ETD's distance: its formula, the pairs that it learns from, and what it learns."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import spearmanr

import shaping
from shaping.methods.exploration.etd import ETD, later_steps, quasimetric
from tests.shaping.methods.exploration.test_equations import along
from tests.shaping.methods.exploration.test_learning import steps, trained
from tests.toys import play_episode

CELLS = 20
SPEC = shaping.Spec(gym.spaces.Box(-np.inf, np.inf, (CELLS,)), gym.spaces.Discrete(2), 32)


def test_the_distance_has_a_direction_and_a_revisit_pays_next_to_nothing():
    x, y = [1, 0, 0, 0], [0, 0, 3, 4]
    assert play_episode(along([x, y, x], "etd")) == pytest.approx([6, 1e-4], 1e-4)
    assert play_episode(along([y, x], "etd")) == pytest.approx([5])


def test_a_later_step_is_geometric_within_the_episode():
    done = np.zeros((6, 4000), bool)
    done[2] = True
    later = np.array(later_steps(done, 0.5, jax.random.key(0)))
    shares = np.array([np.bincount(row, minlength=6) for row in later[[0, 2, 4]]]) / 4000
    expected = [[4 / 7, 2 / 7, 1 / 7, 0, 0, 0], [0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 2 / 3, 1 / 3]]
    assert shares == pytest.approx(np.array(expected), abs=0.025)


def test_states_that_all_look_alike_have_the_loss_of_a_guess():
    method, batch = (
        ETD(hidden=()),
        steps(jnp.ones((8, CELLS)), jnp.zeros(8, int), jnp.ones((8, CELLS))),
    )
    nets = method.init(jax.random.key(0), SPEC).shared.nets
    assert np.array(method.loss(nets, batch, None)) == pytest.approx(np.log(8))


def noisy(cells, key):
    return jax.nn.one_hot(cells, CELLS) + 0.1 * jax.random.normal(key, (*cells.shape, CELLS))


def test_the_distance_grows_along_a_corridor_and_discounts_noise():
    def walk(key):
        start, moves, noise = jax.random.split(key, 3)
        moves = jax.random.rademacher(moves, (33, 32))
        free = jax.random.randint(start, (32,), 0, 2 * CELLS) + moves.cumsum(axis=0)
        obs = noisy(jnp.minimum(free % (2 * CELLS), ~free % (2 * CELLS)), noise)
        return steps(obs[:-1], moves[1:] > 0, obs[1:])

    method = ETD(hidden=(64,), dimension=8, batch_size=128, standardize=False, capacity=4)
    nets = trained(method, SPEC, walk, 150)[1].shared.nets
    one, other = (nets.phi(noisy(jnp.arange(CELLS), jax.random.key(i))) for i in (2, 3))
    assert spearmanr(quasimetric(one[0], other), range(CELLS)).statistic > 0.9
    assert quasimetric(one, other).mean() < 0.75 * quasimetric(one[:-2], other[2:]).mean()
