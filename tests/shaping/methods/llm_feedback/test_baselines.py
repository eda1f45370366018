import math

import jax
import numpy as np
import pytest

import shaping
from shaping.judges import caption_files, captions
from tests.chat_server import ChatServer, texts_in
from tests.toys import Script, play_episode

STAGES = ["You start.", "You hold the key.", "The door is open."]


def second_episode(shaper, *texts):
    with shaping.wrap(Script((["", *texts], "terminated")), shaper, update_every=1) as env:
        play_episode(env)
        return play_episode(env)


def stated(goal, caption):
    return float(caption)


def test_a_direct_score_is_paid_as_it_stands():
    shaper = shaping.make("direct_score", goal="Win.", judge=stated, synchronous=True, weight=2)
    assert second_episode(shaper, "0.25", "0", "1", "1") == pytest.approx([0.5, 0, 2, 0.25])


def test_ellm_pays_the_cosine_above_its_threshold():
    shaper = shaping.make("ellm", goal="Win.", judge=stated, synchronous=True, threshold=0.3)
    assert second_episode(shaper, "0.3", "0.35") == pytest.approx([0, 0.4 * 0.35])


@pytest.mark.integration
def test_ellm_reads_with_a_real_sentence_encoder():
    shaper = shaping.make("ellm", goal="Eat food and open doors.", synchronous=True, weight=1)
    same, near, far = second_episode(shaper, "open doors", "The door opens.", "You swap places.")
    assert same == pytest.approx(1, abs=1e-3)
    assert same > near > far == 0


@pytest.fixture
def recording(tmp_path):
    caption_files.write(tmp_path / "c.csv", ["caption", "count"], [(text, 5) for text in STAGES])
    return tmp_path / "c.csv"


def later_stage(prompt):
    first, second = map(STAGES.index, texts_in(prompt))
    return "A" if first > second else "B"


def test_motif_ranks_the_stages_by_a_servers_pairs_and_pays_from_the_first_step(recording):
    with ChatServer(later_stage) as server:
        settings = {"captions": recording, "pairs": 300, "server": server.settings()}
        env = shaping.wrap(
            Script((["", *STAGES], "truncated")), shaping.make("motif", goal="Go.", **settings)
        )
        first = play_episode(env)
    assert len(server.asked) == 2 * 6  # each ordered pair once, and never a caption with itself
    model = env.shaper.state.shared["model"]
    start, key, door = model.standardized(model.scores(captions.encode_all(STAGES).text))
    assert start < key < door
    assert np.mean([start, key, door]) == pytest.approx(0, abs=0.15)
    assert np.std([start, key, door]) == pytest.approx(1, abs=0.1)
    assert (first[0], first[2]) == pytest.approx((0, 0.1 * float(door)))
    assert [play_episode(env) for _ in range(50)][-1] == first  # frozen
    assert (env.shaper.summary()["pairs"], env.shaper.summary()["labels"]) == (300, 3)
    assert env.shaper.summary()["decisive_pairs"] == pytest.approx(200, abs=25)


@pytest.mark.filterwarnings("ignore:All 4 of")
def test_motif_does_not_freeze_on_a_few_of_its_pairs_and_loses_no_verdict(recording):
    def play(server, **limits):
        motif = shaping.make(
            "motif", goal="Go.", captions=recording, pairs=50, server=server.settings(**limits)
        )
        play_episode(shaping.wrap(Script((STAGES, "truncated")), motif))

    with ChatServer(later_stage) as server:
        with pytest.raises(shaping.JudgeError, match="Only 3 of 6 pairs"):
            play(server, max_requests=4)
        play(server)
    assert len(server.asked) == 2 * 6


def test_a_three_to_one_preference_trains_to_a_gap_of_log_three():
    motif = shaping.make("motif", goal="Go.", batch_size=4, epochs=300, learning_rate=0.003)
    shared, rng = motif.init_model(jax.random.key(0)), np.random.default_rng(0)
    model = motif.train(shared, [("first", "second")] * 4, [1.0, 1.0, 1.0, 0.0], rng)["model"]
    first, second = model.scores(captions.encode_all(["first", "second"]).text)[:, 0]
    assert first - second == pytest.approx(math.log(3), abs=0.01)


def test_a_saved_motif_needs_neither_its_judge_nor_its_recording(recording, tmp_path):
    def make(judge):
        motif = shaping.make("motif", goal="Go.", captions=recording, pairs=50, judge=judge)
        return shaping.wrap(Script((["", *STAGES], "truncated")), motif)

    trained, loaded = make(lambda goal, caption: "door" in caption), make(lambda *_: 1 / 0)
    trained.shaper.save(tmp_path / "motif.npz")
    recording.unlink()
    loaded.shaper.load(tmp_path / "motif.npz")
    assert play_episode(loaded) == play_episode(trained)
    assert play_episode(loaded)[2] > 0


def test_motif_says_when_there_is_nothing_to_learn_from(recording):
    for settings, message in [({}, "experiments.record"), ({"captions": recording}, "neither")]:
        motif = shaping.make("motif", goal="Go.", judge=lambda *_: 0.2, **settings)
        with pytest.raises(shaping.ShapingError, match=message):
            play_episode(shaping.wrap(Script((STAGES, "truncated")), motif))


@pytest.mark.parametrize("method", ["retrieval", "classification", "ranking", "motif", "ellm"])
def test_corrections_win_over_every_model(method, recording):
    name, settings = (method, {}) if method in ("motif", "ellm") else ("oni", {"variant": method})
    settings |= {"captions": recording, "pairs": 50} if name == "motif" else {"synchronous": True}
    settings["corrections"] = {STAGES[2]: False, f" {STAGES[1]} ": True}
    shaper = shaping.make(name, goal="Go.", judge=lambda _, c: "door" in c, **settings)
    env = shaping.wrap(Script((["", *STAGES], "truncated")), shaper, update_every=3)
    for _ in range(3):
        _, key, door = play_episode(env)
        assert (key > 0, door) == (True, 0)
    assert env.shaper.summary()["positive_labels"] == 1


def test_a_correction_that_agrees_keeps_the_models_score():
    settings = {"judge": stated, "synchronous": True, "corrections": {"0.75": 1}, "weight": 1}
    assert second_episode(shaping.make("direct_score", goal="Win.", **settings), "0.75") == [0.75]
