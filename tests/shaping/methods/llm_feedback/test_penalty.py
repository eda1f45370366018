"""What a goal forbids is penalised."""

import pytest

import shaping
from shaping.judges import caption_files
from shaping.judges.label_store import stored_labels
from tests.chat_server import ChatServer, completion, texts_in
from tests.toys import Script, play_episode

TEXTS = ["", "dig", "swim", "wait", "swim"]


def judge(goal, caption):
    return {"dig": 1, "swim": -1}.get(caption, 0)


def labelled(**settings):
    settings = {"goal": "Dig. Do not swim.", "synchronous": True, "weight": 0.4} | settings
    settings |= {} if "server" in settings else {"judge": judge}
    env = Script((TEXTS, "terminated"))
    env = shaping.wrap(env, shaping.make("oni", **settings), update_every=1)
    play_episode(env)
    return env


@pytest.mark.parametrize(("penalty", "cost"), [(1, -0.4), (0.5, -0.2), (0, 0)])
def test_the_penalty_does_not_fade(penalty, cost):
    assert play_episode(labelled(penalty=penalty)) == pytest.approx([0.4, cost, 0, cost])


@pytest.mark.parametrize("variant", ["retrieval", "classification", "ranking"])
def test_each_variant_keeps_its_penalties_in_its_file(variant, tmp_path):
    labelled(variant=variant).shaper.save(tmp_path / "oni.npz")
    oni = shaping.make("oni", variant=variant, goal="Dig. Do not swim.", weight=0.4, judge=judge)
    env = shaping.wrap(Script((TEXTS, "terminated")), oni)
    env.shaper.load(tmp_path / "oni.npz")
    assert play_episode(env)[1::2] == pytest.approx([-0.1, -0.1])


def test_corrections_add_and_remove_penalties(tmp_path):
    (tmp_path / "c.csv").write_text("caption,label\nswim,0\nwait,\u22121\n", "utf-8")
    env = labelled(corrections=tmp_path / "c.csv")
    assert play_episode(env) == pytest.approx([0.4, 0, -0.1, 0])


def test_a_penalty_is_listed_apart_and_an_unchanged_sheet_does_not_confirm_it(tmp_path):
    env = labelled()
    play_episode(env)
    summary = env.shaper.summary()
    assert [entry["caption"] for entry in summary["most_rewarded"]] == ["dig"]
    assert summary["most_penalised"] == [{"caption": "swim", "reward": pytest.approx(-0.3)}]
    (entries,) = stored_labels(env.shaper.service.snapshot()).values()
    rows = [(e.caption, e.label, caption_files.stamp(e.caption, e.label)) for e in entries]
    caption_files.write(tmp_path / "c.csv", ["caption", "label", "exported"], rows)
    assert caption_files.read(tmp_path / "c.csv")[-1] == ("swim", -1, 1, True)


def test_a_server_is_offered_an_answer_for_what_is_forbidden():
    def model(prompt):
        if texts_in(prompt) == ["swim"] and "bad, yes or no" in prompt:
            return completion("bad", {"bad": 0.9, "no": 0.1})
        return "yes" if texts_in(prompt) == ["dig"] else "no"

    with ChatServer(model) as server:
        with labelled(server=server.settings()) as env:
            assert play_episode(env) == pytest.approx([0.4, -0.1, 0, -0.1])
        with labelled(server=server.settings(), goal="Dig.") as env:
            assert play_episode(env) == pytest.approx([0.4, 0, 0, 0])
