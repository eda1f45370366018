"""What the bonuses' networks learn, on a ring with a noisy television."""

import functools

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from tests.toys import BONUSES

CELLS, LEFT, RIGHT, TELEVISION = 8, 0, 1, 2
SPEC = shaping.Spec(gym.spaces.Discrete(CELLS), gym.spaces.Discrete(3), 256)


def steps(obs, action, next_obs):
    no = jnp.zeros(action.shape, bool)
    return shaping.Transition(obs, action, 0.0 * no, next_obs, no, no, ~no, {}, {})


def ring(key, action=None, shape=(4, 256)):
    """Steps go left and right. The television shows a random cell that no step could lead to."""
    cell, chosen, noise = jax.random.randint(key, (3, *shape), 0, 24 * 5)
    cell, action = cell % CELLS, chosen % 3 if action is None else jnp.full(shape, action)
    move = jnp.where(action == TELEVISION, 2 + noise % 5, 2 * action - 1)
    return steps(cell, action, (cell + move) % CELLS)


def trained(method, spec, sample, rollouts):
    """Return the state before and after learning."""

    def learn(state, key):
        return method.update(state, sample(key), key)[0], None

    first = method.init(jax.random.key(0), spec)
    return first, jax.lax.scan(learn, first, jax.random.split(jax.random.key(1), rollouts))[0]


@functools.cache
def on_the_ring(name):
    method = BONUSES[name](hidden=(64,), dimension=8)
    return method, *trained(method, SPEC, ring, 300)


def remaining(name, action):
    """The share of its first bonus that an action still earns."""
    method, *states = on_the_ring(name)
    batch = ring(jax.random.key(2), action, (256,))
    before, after = (jax.jit(type(method).score)(method, s, batch, ()).mean() for s in states)
    return after / before


def test_icm_learns_the_actions_and_tires_of_what_it_can_predict():
    assert max(remaining("icm", LEFT), remaining("icm", RIGHT)) < 0.05
    method, _, state = on_the_ring("icm")
    nets, batch = method.prepare(state, ring(jax.random.key(2), shape=(256,)))
    ends = nets.phi(batch.obs), nets.phi(batch.next_obs)
    losses = [nets.inverse_loss(*ends, jnp.full(256, action)) for action in range(3)]
    assert (np.argmin(losses, axis=0) == batch.action).all()


def test_a_noisy_television_pays_icm_for_ever_and_not_disagreement():
    assert remaining("icm", TELEVISION) > 0.2
    assert remaining("disagreement", TELEVISION) < 0.02


def test_rnd_finds_a_distant_cluster_novel_and_never_moves_its_target():
    def cluster(key, centre=0.0, shape=(1, 256)):
        obs = centre + jax.random.normal(key, (*shape, 3))
        return steps(obs, jnp.zeros(shape, int), obs)

    method = BONUSES["rnd"]()
    spec = shaping.Spec(gym.spaces.Box(-np.inf, np.inf, (3,)), SPEC.action_space, 256)
    first, last = trained(method, spec, cluster, 300)
    near, far = (method.score(last, cluster(jax.random.key(2), c, (256,)), ()) for c in (0, 10))
    assert far.mean() > 20 * near.mean()
    targets = (state.shared.params["params"]["target"] for state in (first, last))
    assert jax.tree.all(jax.tree.map(np.array_equal, *targets))


@pytest.mark.integration
def test_deir_learns_to_tell_real_transitions_from_fakes():
    def walk(key):
        action = jax.random.randint(key, (4, 256), 0, 2)
        after = (jnp.arange(256) + jnp.cumsum(2 * action - 1, axis=0)) % CELLS
        return steps((after - 2 * action + 1) % CELLS, action, after)

    method = BONUSES["deir"](hidden=(64,), dimension=16, capacity=4, learning_rate=3e-3)
    nets = trained(method, SPEC, walk, 300)[1].shared.nets
    cells, right = jnp.arange(CELLS), jnp.full(CELLS, RIGHT)
    route = nets.extend(jnp.zeros((CELLS, 16)), nets.phi(cells))
    for move in range(CELLS):
        real = nets.realness(route, right, nets.phi((cells + move) % CELLS)) > 0
        assert real.tolist() == [move == 1] * CELLS
