"""LEARN and goal similarity."""

import dataclasses

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from shaping.judges.other_models import DEFAULT_ENCODER
from shaping.methods.instructions.embeddings import embed
from shaping.methods.instructions.similarity import vip_loss
from tests.toys import Script, counting, counting_model, every_method, letters


def potentials(method, actions, states=None, ending="truncated", gamma=1.0):
    """The discounted sums of the shaping, which are each the potential less the first."""
    script = Script((states or [0] * (len(actions) + 1), ending))
    env = shaping.wrap(script, method, gamma=gamma)
    env.reset()
    return np.cumsum([gamma**t * env.step(action)[1] for t, action in enumerate(actions)])


def test_learn_rises_for_the_actions_that_the_instruction_describes():
    assert potentials(every_method("learn", weight=1), [0, 0, 0])[-1] > 0.5
    assert potentials(every_method("learn", weight=1), [1, 1, 1])[-1] < -0.5


def test_learn_ignores_the_order_of_past_actions():
    early, late = (potentials(every_method("learn"), a) for a in ([1, 0, 0, 0], [0, 0, 0, 1]))
    assert early[-1] == pytest.approx(late[-1], abs=1e-6)
    assert early[0] < late[0]


def test_learn_telescopes_and_is_zero_at_a_termination():
    actions, method = [0, 1, 0, 0], every_method("learn", weight=0.5)
    last = potentials(every_method("learn", weight=1), actions)[-1]
    assert potentials(method, actions, gamma=0.9)[-1] == pytest.approx(
        0.5 * 0.9**4 * last, abs=1e-6
    )
    assert potentials(method, actions, None, "terminated", 0.9)[-1] == pytest.approx(0, abs=1e-6)


def test_shuffled_labels_leave_learn_only_the_random_frequencies_to_tell():
    shown = counting(episodes=2000)
    texts = np.random.default_rng(1).permutation(shown.instructions).tolist()
    shuffled = dataclasses.replace(shown, instructions=texts)
    model = shaping.make("learn", updates=40).make_model(shuffled)
    method = every_method("learn", model=model, weight=1)
    assert abs(potentials(method, [0, 0])[-1] - potentials(method, [1, 1])[-1]) < 0.2
    assert model.facts["report"]["accuracy"] < 0.78
    assert counting_model("learn").facts["report"]["accuracy"] > 0.9


@pytest.mark.integration
def test_learn_reads_free_form_descriptions_through_a_real_sentence_encoder():
    texts = ("climb up the ladder", "head upwards"), ("climb down the ladder", "head downwards")
    shown = counting()
    described = [texts["down" in text][i % 2] for i, text in enumerate(shown.instructions)]
    method = shaping.make("learn", updates=60, encoder=DEFAULT_ENCODER)
    model = method.make_model(dataclasses.replace(shown, instructions=described))
    unseen = shaping.make("learn", model=model, goal="Descend!", weight=1)
    assert potentials(unseen, [1, 1])[-1] > 0 > potentials(unseen, [0, 0])[-1]


def test_caption_similarity_is_the_cosine_and_repeating_earns_nothing():
    method = shaping.make("goal_similarity", goal="ab", encoder=letters)
    sums = potentials(method, [0] * 5, ["c", "a", "ab", "ab", "", "ba"])
    assert sums == pytest.approx([0.5**0.5, 1, 1, 0, 1], abs=1e-6)


def test_caption_similarity_prefers_the_named_object_in_babyai():
    with shaping.wrap(gym.make("BabyAI-GoToObj-v0"), "none") as env:
        mission = env.reset(seed=0)[0]["mission"]
    scenes = [f"You face {mission.removeprefix('go to ')}.", "You face the open grey door."]
    own, other = (embed(DEFAULT_ENCODER, mission) @ embed(DEFAULT_ENCODER, s) for s in scenes)
    assert own > other + 0.2
    assert embed(DEFAULT_ENCODER, mission) @ embed(DEFAULT_ENCODER, mission) == pytest.approx(1)


def test_vip_is_one_for_a_constant_similarity():
    s, counted = jnp.full((4, 3), 7.0), jnp.arange(12).reshape(4, 3) < 8
    assert vip_loss(s[0], s, s, -1.0, counted) == pytest.approx(1, abs=1e-5)


def test_trajectory_similarity_rises_for_the_right_instruction_only():
    model = counting_model("goal_similarity", variant="trajectory")
    method = shaping.make(
        "goal_similarity", variant="trajectory", model=model, goal="count upwards"
    )
    assert (
        potentials(method, [0] * 3, [0, 1, 2, 3])[-1]
        > potentials(method, [1] * 3, [0, -1, -2, -3])[-1] + 0.5
    )
    assert model.facts["report"]["rise"] > max(model.facts["report"]["rise_when_mismatched"], 0)
    shaping.check_shaper(method, Script(([1, 2, 2, 4], "terminated"), ([3, 1, 5], "truncated")))
