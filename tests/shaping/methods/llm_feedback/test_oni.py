import functools
import math
import threading
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from shaping.judges import captions, goal_check
from shaping.judges.label_store import Labels
from shaping.methods.llm_feedback import online
from shaping.nn.preferences import Scorer, bradley_terry_loss
from shaping.utils.moments import Moments
from shaping.utils.spaces import stack
from tests.toys import Script, mentions_goal, play_episode

SPEC = shaping.Spec(Script.observation_space, Script.action_space, num_envs=1)
oni = functools.partial(shaping.make, "oni", goal="kill", judge=mentions_goal, synchronous=True)


def labelled_env(*texts, **settings):
    """Return an environment whose captions have all been judged."""
    env = shaping.wrap(Script((texts, "terminated")), oni(**settings), update_every=1)
    play_episode(env)
    return env


def trained(shaper, scores, rounds):
    labels, rng = Labels(), np.random.default_rng(0)
    labels.add(scores)
    state = shaper.init(jax.random.key(0), SPEC)
    for _ in range(rounds):
        state, _ = shaper.fit_labels(state, labels, scores, rng)
    return state.shared


def batch(*texts):
    return stack([captions.encode(text) for text in texts])


def test_repeats_pay_less_until_the_next_episode():
    env = labelled_env("", "kill", "wall", "kill", "kill")
    for _ in range(2):
        # The last caption is terminal, and earns like any other.
        assert play_episode(env) == pytest.approx([0.4, 0, 0.05, 0.01481], abs=1e-5)


def test_training_waits_for_a_short_queue_until_its_patience_is_spent(monkeypatch):
    stuck = threading.Event()

    def slow(goal, caption):
        stuck.wait(0.3 if caption == "kill" else 60)
        return 1.0

    env = labelled_env("", "kill", judge=slow, synchronous=False)
    assert play_episode(env) == pytest.approx([0.4])
    monkeypatch.setattr(online, "PATIENCE", 0.1)
    env = labelled_env("", "hard", "harder", judge=slow, synchronous=False)
    assert env.shaper.summary().items() >= {"labels": 0, "backlog": 2}.items()
    stuck.set()


def test_one_caption_cannot_be_farmed():
    assert 0.48 < sum(play_episode(labelled_env("", *["kill"] * 100))) < 0.481


def test_an_unlabelled_caption_earns_nothing_but_is_counted():
    env = shaping.wrap(Script((["", "kill", "kill"], "truncated")), oni(), update_every=1)
    assert play_episode(env) == pytest.approx([0, 0.05])


def test_the_opening_caption_is_counted():
    assert play_episode(labelled_env("kill", "kill")) == pytest.approx([0.05])


def test_an_empty_caption_is_neither_judged_nor_paid():
    env = labelled_env("", " ", "", "x", judge=lambda goal, caption: 1)
    assert play_episode(env) == pytest.approx([0, 0, 0.4])
    assert env.shaper.summary()["labels"] == 1


@pytest.mark.parametrize(("merge", "second"), [(False, 0.4), (True, 0.05)])
def test_numbers_can_be_kept_from_evading_the_count(merge, second):
    env = labelled_env("", "kill 7", "kill 13", merge_numbers=merge)
    assert play_episode(env) == pytest.approx([0.4, second])


def test_a_caption_may_be_a_function():
    env = labelled_env(0, 1, 2, caption=lambda obs: "kill ☠" if obs[0] == 2 else None)
    assert play_episode(env) == pytest.approx([0, 0.4])
    assert env.shaper.summary()["most_rewarded"] == [
        {"caption": "kill ☠", "reward": pytest.approx(0.4)}
    ]


def test_a_caption_must_be_text():
    with pytest.raises(shaping.ShapingError, match="a caption is text"):
        labelled_env(0, 1, caption=lambda obs: obs)


def test_labels_are_saved_with_the_shaper(tmp_path):
    labelled_env("", "kill").shaper.save(tmp_path / "oni.npz")
    env = shaping.wrap(Script((["", "kill"], "terminated")), oni(judge=lambda *_: 1 / 0))
    env.shaper.load(tmp_path / "oni.npz")
    assert play_episode(env) == pytest.approx([0.4])
    assert env.shaper.summary()["positive_labels"] == 1
    with pytest.raises(shaping.ShapingError, match="made for the goal 'kill'"):
        labelled_env("", "eat", goal="eat").shaper.load(tmp_path / "oni.npz")


@pytest.mark.parametrize(("preference", "loss"), [(1.0, 0.3133), (0.5, 0.8133), (0.0, 1.3133)])
def test_the_ranking_loss(preference, loss):
    assert bradley_terry_loss(jnp.array(1.0), 0.0, preference) == pytest.approx(loss, abs=1e-4)


def test_a_three_to_one_preference_is_a_gap_of_log_three():
    preferences = jnp.array([1.0, 1.0, 1.0, 0.0])
    slope = jax.grad(lambda gap: bradley_terry_loss(jnp.full(4, gap), 0.0, preferences).mean())
    assert slope(math.log(3)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("score", "sighting", "reward"), [(5, 2, 0.25), (2, 1, 0.0)])
def test_ranking_pays_the_standardised_score(monkeypatch, score, sighting, reward):
    shaper = oni(variant="ranking", weight=1, threshold=1)
    state = shaper.init(jax.random.key(0), SPEC)
    model = state.shared.replace(trained=True, moments=Moments(1.0, 4.0, 100.0))
    monkeypatch.setattr(Scorer, "scores", lambda *_: jnp.array([[score]]))
    transition = shaping.Transition(*[None] * 8, next_features={"caption": batch("any")})
    paid = shaper.score(state.replace(shared=model), transition, jnp.array([sighting * 1.0]))
    assert paid == pytest.approx(reward)


def test_ranking_learns_the_order_of_stages():
    stages = {"You start.": 0.1, "You hold the key.": 0.7, "The door is open.": 0.9}
    shaper = oni(variant="ranking")
    start, key, door = trained(shaper, stages, 2).scores(batch(*stages).text)
    assert start < key < door


@pytest.mark.integration
@pytest.mark.parametrize("network", ["ngram", "convolution"])
def test_the_classifier_covers_captions_that_were_never_judged(network):
    foes = ["newt", "jackal", "rat", "goblin", "lichen", "fox"]
    scores = {f"You kill the {foe}!": 1.0 for foe in foes} | {f"The {f} bites!": 0.0 for f in foes}
    shaper = oni(variant="classification", network=network, batch_size=8)
    new = batch("You kill the kobold!", "The kobold bites!")
    assert shaper.helpfulness(trained(shaper, scores, 2), new).tolist() == [1, 0]


@pytest.mark.parametrize("variant", ["classification", "ranking"])
def test_learned_variants_pay_nothing_at_first_and_then_what_is_helpful(variant):
    texts = ["", *["A wall."] * 9, "You kill it!"]
    env = shaping.wrap(Script((texts, "terminated")), oni(variant=variant), update_every=10)
    assert play_episode(env) == [0] * 10
    *others, kill = [play_episode(env) for _ in range(10)][-1]
    assert others == [0] * 9
    # Of ten steps, the one that stands out is three deviations above their mean.
    assert kill == pytest.approx({"classification": 0.4, "ranking": 0.05 * 3}[variant], rel=0.2)


def test_reset_need_not_give_a_caption():
    class Quiet(Script):
        def reset(self, **kwargs):
            return super().reset(**kwargs)[0], {}

    env = shaping.wrap(Quiet((["", "kill"], "terminated")), oni(), update_every=1)
    assert play_episode(env) + play_episode(env) == pytest.approx([0, 0.4])


@pytest.mark.parametrize(
    ("helpful", "message"), [(0, "none of the first 25"), (3, ""), (22, "22 of the first 25")]
)
def test_a_goal_that_approves_nothing_or_nearly_everything_is_doubted_once(
    helpful, message, monkeypatch
):
    monkeypatch.setattr(goal_check, "STEPS", 25)
    texts = [f"{'kill' if i < helpful else 'wall'} {i}" for i in range(25)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        play_episode(labelled_env("", *texts))
    said = [str(warning.message) for warning in caught if "judge finds" in str(warning.message)]
    assert [message in text for text in said] == [True] * bool(message)
