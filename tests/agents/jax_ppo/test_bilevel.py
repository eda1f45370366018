import contextlib
import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.jax_ppo.bilevel import gradients
from agents.jax_ppo.bilevel.outer_loop import Levels
from agents.jax_ppo.compiled_agent import CompiledPPO
from agents.jax_ppo.compiled_collector import CompiledCollector
from agents.jax_ppo.host_agent import HostPPO
from agents.jax_ppo.iteration import Batch
from agents.jax_ppo.settings import PPOSettings
from shaping.core.frozen import PATIENCE
from shaping.methods.learned.bilevel import Series
from shaping.utils.spaces import default_encoding
from tests.toys import JaxCorridor, JaxScript, Script, first_entry, rise

SMALL = {"num_envs": 4, "rollout_steps": 8, "minibatch_size": 16, "epochs": 1, "hidden": ()}


@pytest.fixture
def _doubles():
    with jax.enable_x64():
        yield


def ring_value(theta, weight, gamma):
    """Three states. Action 1 advances nine times in ten, and pays in the last; staying in the
    middle pays ``weight``."""
    go = jax.nn.sigmoid(theta)
    moves = jnp.diag(1 - 0.9 * go) + jnp.roll(jnp.diag(0.9 * go), 1, axis=1)
    paid = jnp.array([0, weight * (1 - go[1]), go[2]])
    return jnp.linalg.solve(jnp.eye(3) - gamma * moves, paid)[0]


def inner(theta, phi):
    return ring_value(theta, phi[0], jax.nn.sigmoid(phi[1])) - 0.5 * theta @ theta


def outer(theta):
    return ring_value(theta, 0, 0.9)


def ascend(objective, theta, rate, steps):
    def step(_, theta):
        return optax.tree.add_scale(theta, rate, jax.grad(objective)(theta))

    return jax.lax.fori_loop(0, steps, step, theta)


def differences(function, x, directions, step=1e-4):
    return [(function(x + step * d) - function(x - step * d)) / (2 * step) for d in directions]


@pytest.mark.usefixtures("_doubles")
def test_the_implicit_gradient_on_the_ring():
    solve = jax.jit(lambda phi: ascend(lambda theta: inner(theta, phi), jnp.zeros(3), 0.2, 500))
    theta = solve(phi := jnp.array([0.5, 2.0]))
    np.testing.assert_allclose(
        [*theta, outer(theta)], [0.325927, -0.379048, 0.256677, 1.331573], atol=1e-6
    )
    converged = gradients.implicit(inner, outer, theta, phi, Series(0.2, 200))
    np.testing.assert_allclose(converged, [-0.554002, -0.069703], atol=1e-6)
    expected = differences(lambda phi: outer(solve(phi)), phi, np.eye(2))
    np.testing.assert_allclose(converged, expected, atol=1e-7)
    short = gradients.implicit(inner, outer, theta, phi, Series(5e-4, 5))
    np.testing.assert_allclose(short, [-1.302e-3, -9.11e-5], rtol=1e-3)
    assert np.isnan(gradients.implicit(inner, outer, theta, phi, Series(5, 5))).all()


@pytest.mark.usefixtures("_doubles")
@pytest.mark.parametrize("steps", [1, 7])
def test_the_gradient_through_updates_on_the_ring(steps):
    def update(weight):
        return ascend(lambda theta: ring_value(theta, weight, 0.9), jnp.zeros(3), 0.1, steps), ()

    gradient = float(gradients.through_update(update, outer, 0.5)[0])
    (expected,) = differences(lambda weight: outer(update(weight)[0]), 0.5, [1])
    assert gradient == pytest.approx(float(expected), abs=1e-7)
    assert (gradient == pytest.approx(-0.023422, abs=1e-6)) == (steps == 1)


@shaping.traceable
def leftwards(step):
    return 1.0 - step.action + 0.1 * step.obs


def compiled(env, shaper, **settings):
    encoding = default_encoding(env.observation_space)
    return CompiledPPO(PPOSettings(**SMALL | settings), env, encoding, shaper)


def frozen_batch(shaper, **settings):
    """The trainer's own objectives on one rollout, in doubles, and a direction to move ``phi``."""
    with jax.enable_x64(False):
        agent = compiled(JaxCorridor(), shaper, **{"rollout_steps": 32} | settings)
        agent.iterate(10**6)
        (_, learner, state, running), (env, method, *_) = agent._runs, agent._inputs
        model, key = agent._model, jax.random.key(1)
        collector = CompiledCollector(model, env, agent._encoding, method.features())
        experience, rollout, *_ = jax.jit(collector.collect)(learner.weights, running, key)[1]
    learner, reward, experience, rollout = jax.tree.map(
        lambda x: x.astype(jnp.float64) if x.dtype == np.float32 else x,
        (learner, state.shared, experience, rollout),
    )
    streams = {"task": rollout.reward, method.name: 0 * rollout.reward}
    batch = Batch(experience, rollout, streams, 1.0, key, 0.0)
    phi, unravel = ravel_pytree(reward.params)
    directions = np.random.default_rng(0).normal(size=(2, len(phi)))
    return Levels(model, learner, method, method.name, reward, batch), phi, unravel, directions


@pytest.mark.usefixtures("_doubles")
@pytest.mark.parametrize("name", ["lirpg", "bipars"])
def test_the_gradient_through_ppo_is_its_finite_difference(name):
    shaper = shaping.make(name, hidden=(), **{"aux": leftwards} if name == "bipars" else {})
    levels, phi, unravel, directions = frozen_batch(shaper, epochs=2)
    gradient = ravel_pytree(jax.jit(levels.gradient)()[0])[0]
    after = jax.jit(lambda phi: levels.outer(levels.update(unravel(phi))[0]))
    assert abs(gradient).max() > 1e-5
    np.testing.assert_allclose(
        directions @ gradient, differences(after, phi, directions, 1e-6), 1e-4
    )


@pytest.mark.usefixtures("_doubles")
def test_barfis_gradient_is_the_finite_difference_of_its_converged_surrogate():
    shaper = shaping.make("barfi", aux=leftwards, hidden=(), eta=0.2, terms=3000)
    levels, phi, unravel, directions = frozen_batch(shaper, entropy_weight=8.0)
    weights = levels.learner.weights

    @jax.jit
    def solve(phi):
        return ascend(lambda theta: levels.inner(theta, unravel(phi)), weights.params, 0.2, 3000)

    learner = levels.learner.replace(weights=weights.replace(params=solve(phi)))
    at_the_optimum = Levels(**vars(levels) | {"learner": learner})
    gradient = ravel_pytree(jax.jit(at_the_optimum.gradient)()[0])[0]
    expected = differences(lambda phi: levels.outer(solve(phi)), phi, directions)
    assert abs(unravel(gradient)["psi"]) > 1e-7
    np.testing.assert_allclose(directions @ gradient, expected, 1e-4)


@pytest.mark.integration
@pytest.mark.parametrize(("name", "memory"), [("barfi", 0), ("bipars", 4)])
def test_both_collectors_learn_the_same_reward(name, memory):
    states, settings = (1, 3, 3, 2), {"memory": memory, "recurrence": 4}
    shaper = shaping.make(f"{name}+first_visit", **{name: {"aux": rise, "hidden": ()}})
    factory = EnvFactory(
        functools.partial(Script, (states, "terminated"), reward=0.5), default_encoding
    )
    host = HostPPO(PPOSettings(**SMALL | settings), factory, shaper)
    device = compiled(JaxScript(states, "terminated", 0.5), shaper, **settings)
    for _ in range(2):
        (expected,), (actual,) = host.iterate(1000), device.iterate(1000)
        assert actual == pytest.approx(expected, rel=1e-2, abs=1e-3)
    assert actual[f"shaping/{name}/heuristic_weight"] != 1


@pytest.mark.integration
def test_barfis_gradient_alone_keeps_a_good_heuristic_and_turns_a_bad_one():
    def last_rows(sign):
        aux = shaping.traceable(lambda step: sign * leftwards(step))
        env, shaper = JaxCorridor(), shaping.make("barfi", aux=aux, decay=0)
        learner = PPOSettings(
            num_envs=32,
            rollout_steps=16,
            minibatch_size=128,
            epochs=2,
            hidden=(16,),
            learning_rate=3e-3,
        )
        agent = CompiledPPO(
            learner, env, default_encoding(env.observation_space), shaper, 1, range(3)
        )
        return [agent.iterate(10**7) for _ in range(100)][-1]

    bad, good = last_rows(1), last_rows(-1)
    assert all(row["episode/success"] > 0.9 for row in bad + good)
    assert all(row["shaping/heuristic_weight"] > 0.5 for row in good)
    assert all(row["shaping/heuristic_weight"] < 0 for row in bad)


def test_a_diverging_series_is_skipped_and_counted():
    agent = compiled(
        JaxScript((1, 3, 2), "terminated", 1.0), shaping.make("barfi", aux=rise, eta=1e4)
    )
    with pytest.warns(UserWarning, match="series diverged"):
        rows = [agent.iterate(1000)[0] for _ in range(3)]
    assert [row["shaping/skipped_steps"] for row in rows] == [1, 2, 3]
    assert rows[-1]["shaping/heuristic_weight"] == 1


def test_with_no_task_reward_the_run_says_so_and_the_reward_stays():
    agent = compiled(JaxScript((1, 3, 2), "truncated"), shaping.make("lirpg"))
    with warnings.catch_warnings(action="error"):
        for _ in range(PATIENCE - 1):
            agent.iterate(1000)
    with pytest.warns(UserWarning, match="nothing to learn from yet"):
        (row,) = agent.iterate(1000)
    assert (row["reward/lirpg"], row["shaping/skipped_steps"]) == (0, 0)


def test_barfi_ignores_the_heuristics_scale_until_it_overflows():
    def train(scale):
        huge = shaping.traceable(lambda step: scale * leftwards(step))
        agent = compiled(JaxCorridor(), shaping.make("barfi", aux=huge, hidden=()))
        row = [agent.iterate(1000)[0] for _ in range(3)][-1]
        return row | {"shaping/heuristic_size": row["shaping/heuristic_size"] / scale}

    plain = pytest.approx(train(1.0), rel=1e-3, abs=1e-5)
    assert train(2.0**30) == plain
    with pytest.raises(shaping.ShapingError, match="or its heuristic"):
        train(1e30)
    # Whether these squares overflow depends on the processor. The heuristic must not vanish.
    with contextlib.suppress(shaping.ShapingError):
        assert train(3e18) == plain


@pytest.mark.parametrize(
    ("name", "settings", "agent", "message"),
    [
        ("barfi", {"aux": rise, "invariant": True}, {}, "agent's gradients"),
        ("lirpg+bipars", {"bipars": {"aux": rise}}, {}, "once in a sum"),
        ("lirpg", {}, {"heads": {"lirpg": shaping.Head()}}, "agent.heads.lirpg"),
        (
            "barfi+potential",
            {"barfi": {"aux": rise}, "potential": {"phi": first_entry}},
            {},
            "learn_discount=false",
        ),
    ],
)
def test_what_an_outer_loop_would_undo_is_refused(name, settings, agent, message):
    with pytest.raises(shaping.ShapingError, match=message):
        compiled(JaxScript((1, 2), "terminated"), shaping.make(name, **settings), **agent)
