"""An entry that is NaN, infinite or too large to square is missing, and harms nothing."""

import jax
import numpy as np
import pytest
from gymnasium import spaces

import shaping
from shaping.methods.instructions import preprocessing
from shaping.nn import normalizing
from shaping.runtime import conformance
from shaping.runtime.stateful_shaper import first_state
from shaping.utils.moments import Moments
from tests.toys import ON_GOALS, TABULAR, Script, every_method, play_episode

BAD = np.nan, np.inf, -1e30
# These pay a function of the user's, which here passes the bad entry on as a reward.
PASS_IT_ON = ("potential", "heuristic", "barfi", "bipars", "card", "progress_counts")
PASS_IT_ON += ("multi_fidelity",)


def test_moments_leave_out_an_entry_and_keep_the_rest_of_its_row():
    batch = np.array([[1, 10], [3, np.nan], [np.inf, 20], [1e30, 60], [np.nan, np.nan]], np.float32)
    moments = Moments.create((2,)).update(batch, np.arange(5) < 4)
    assert moments.mean.tolist() == [2, 30]
    assert moments.variance.tolist() == pytest.approx([1, 1400 / 3])
    z = normalizing.standardize(batch, moments)
    assert z[:, 0].tolist() == pytest.approx([-1, 1, 0, 0, 0])
    assert normalizing.standardize(batch, None)[:, 0].tolist() == [1, 3, 0, 0, 0]


def test_moments_hold_any_64_bit_integer():
    moments = Moments.create().update(np.float32([0, 2**64] * 50)).update(np.float32([-(2**63)]))
    assert moments.std == pytest.approx(2.0**63, rel=0.02)


def rewards_and_state(shaper, state, episodes):
    """Score and learn in the shapes of ``check_shaper``, whose compiled programs serve again."""
    rollout, first, views = conformance._random_play(shaper, Script(*episodes))
    state = jax.jit(type(shaper).reset)(shaper, state, np.ones(conformance.BATCH, bool), *first)
    state, rewards = jax.jit(conformance._score_all)(shaper, state, rollout, views)
    return rewards, jax.jit(type(shaper).update)(shaper, state, rollout, jax.random.key(0))[0]


@pytest.mark.parametrize(
    "name", sorted({*shaping.available()} - {*TABULAR, *ON_GOALS, *PASS_IT_ON})
)
def test_every_method_comes_through_bad_observations(name):
    shaper = every_method(name)
    gamma = min(shaper.traits().discounts, default=0.99)
    sizes = Script.observation_space, Script.action_space, conformance.BATCH
    spec = shaping.Spec(*sizes, gamma, offers=shaper.needs)
    shaper = shaper.bind(spec)
    episodes = [([1, 2, bad, 4], "terminated") for bad in BAD] + [([np.nan, 1, 5], "truncated")]
    rewards, state = rewards_and_state(shaper, first_state(shaper, spec, 0), episodes[::-1])
    for leaf in jax.tree.leaves((rewards, state)):
        assert leaf.dtype.kind != "f" or (abs(np.asarray(leaf)) < 1e6).all()


@pytest.mark.parametrize(
    "guard", [{"clip": True}, {"reference": {"per": "step", "mode": "sigmoid"}}]
)
def test_a_guards_idea_of_the_usual_leaves_out_a_huge_score(guard):
    def last_paid(*scores):
        shaper = shaping.make("heuristic", aux="number", **guard)
        return play_episode(shaping.wrap(Script(([0, *scores], "truncated")), shaper))[-1]

    assert last_paid(3, 1e30, 1) == last_paid(3, 1) < 0


def test_an_encoder_function_may_pass_a_bad_entry_on():
    shaper = every_method("re3", encoder=lambda obs: obs)
    env = shaping.wrap(Script(([1, *BAD, 2, 3], "truncated")), shaper)
    assert np.isfinite(play_episode(env)).all()


def test_demonstrations_may_have_bad_entries():
    observations = np.float32([1, 3, *BAD])[:, None]
    seen = preprocessing.measure(spaces.Box(-np.inf, np.inf, (1,)), observations)
    assert preprocessing.preprocess(seen, observations, 1)[0].ravel() == pytest.approx(
        [-1, 1, 0, 0, 0], abs=1e-5
    )
