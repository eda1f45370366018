"""Captions and accounts reach the judge whole, and only what is helpful and new is paid."""

import pickle

import pytest

import shaping
from shaping.judges import caption_files, captions
from shaping.utils.spaces import stack
from tests.chat_server import ChatServer
from tests.toys import Script, mentions_goal, play_episode

WALK = "You walk down a long café. " * 40


def second_episode(*texts, **settings):
    oni = shaping.make("oni", goal="kill", judge=mentions_goal, synchronous=True, **settings)
    with shaping.wrap(Script((["", *texts], "terminated")), oni, update_every=1) as env:
        play_episode(env)
        return play_episode(env)


def test_long_captions_that_start_alike_are_judged_and_counted_apart():
    rewards = second_episode(f"{WALK}kill it", f"{WALK}rest", f"{WALK}kill them", f"{WALK}kill it")
    assert rewards == pytest.approx([0.4, 0, 0.4, 0.05])


def test_a_long_caption_goes_along_to_another_process(monkeypatch):
    texts = ["short", "x" * 256, f"{WALK}end"]
    sent = pickle.dumps(stack([captions.encode(text) for text in texts]))
    monkeypatch.setattr(captions, "_long_texts", captions._LongTexts())
    assert [captions.decode(row) for row in pickle.loads(sent).text] == texts


def test_a_long_caption_that_was_forgotten_is_an_error_and_no_cut_text(monkeypatch):
    monkeypatch.setattr(captions, "_long_texts", captions._LongTexts())
    monkeypatch.setattr(captions, "KEPT_CHARACTERS", 1500)
    first, second = captions.encode(f"{WALK}1"), captions.encode(f"{WALK}2")
    assert captions.decode(second.text) == f"{WALK}2"
    with pytest.raises(shaping.ShapingError, match="Shorten"):
        captions.decode(first.text)


@pytest.mark.parametrize(
    ("form", "is_clock"),
    [
        ("Turn {}: you kill it.", True),
        ("You kill it. (step {})", True),
        ("You kill it at step {}.", True),
        ("[00:{}] You kill it.", True),
        ("You kill it t={}", True),
        ("You kill it in room {}.", False),
        ("You turn {} degrees.", False),
        ("You finish step {}.", False),
    ],
)
def test_only_a_clocks_numbers_are_left_out_of_the_count(form, is_clock):
    first, second = (captions.encode_with_timeless_key(form.format(n)) for n in (10, 45))
    assert ((first.timeless == second.timeless).all(), (first.key == second.key).all()) == (
        is_clock,
        False,
    )


def test_a_clock_does_not_make_a_caption_new():
    assert second_episode("kill. Turn 1.", "kill. Turn 2.") == pytest.approx([0.4, 0.05])


def test_an_account_holds_every_caption_whole():
    accounts, texts = [], [f"{WALK}{i}." for i in range(5)] + ["You trip."] * 6
    judged = shaping.make("episode_judge", goal="Go.", judge=lambda _, a: accounts.append(a) or 0)
    play_episode(shaping.wrap(Script((texts, "truncated")), judged))
    assert accounts == [" ".join(texts)]


def test_a_model_is_told_how_often_a_caption_came():
    account = shaping.make("episode_judge", goal="Go.").account(["A."] * 2 + ["B."] * 70 + ["A."])
    assert account == "A. A. B. (70 times) A."


@pytest.mark.filterwarnings("ignore:All 1 of")
def test_training_does_not_go_on_without_verdicts():
    with ChatServer() as server:
        judged = shaping.make("episode_judge", goal="Go.", server=server.settings(max_requests=1))
        with shaping.wrap(Script((["", "You go."], "truncated")), judged) as env:
            assert [play_episode(env) for _ in range(10)] == [[0]] * 10
            with pytest.raises(shaping.JudgeError, match=r"Raise server\.max_requests"):
                play_episode(env)


def test_motif_pays_for_the_helpful_captions_and_for_no_other(tmp_path):
    texts = [f"You {verb} the {foe}." for verb in ("see", "miss", "pat") for foe in ("rat", "elf")]
    rows = [(text, 20) for text in texts] + [("You kill the rat.", 3), ("You kill the elf.", 1)]
    caption_files.write(tmp_path / "c.csv", ["caption", "count"], rows)
    settings = {"judge": mentions_goal, "captions": tmp_path / "c.csv", "pairs": 300}
    script = Script((["", *dict(rows)], "truncated"))
    rewards = play_episode(shaping.wrap(script, shaping.make("motif", goal="kill", **settings)))
    assert [reward > 0 for reward in rewards] == [False] * 6 + [True] * 2
