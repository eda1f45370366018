"""How a goal is read, and what becomes of labels from a reading that left parts out."""

import json

import pytest

import shaping
from shaping.judges import caption_files
from shaping.judges.cache import LabelCache, default_path
from shaping.judges.english import base_form, clauses, windows
from shaping.judges.goals import read_goal, rules_version
from shaping.judges.judge import LocalJudge
from shaping.judges.other_models import Similarity
from shaping.judges.questions import HELPS
from shaping.storage import archives
from tests.chat_server import ChatServer, completion, texts_in
from tests.toys import Script, play_episode

is_word = {"take", "hope", "hop", "step", "opening", "fishing", "digging", "reaching"}.__contains__
GOAL = "Dig gold. Do not wake the bear."
TEXTS = ["You wait.", "You dig gold.", "You dig gold and wake the bear."]


@pytest.mark.parametrize(
    ("goal", "forbidden"),
    [
        ("Dig gold. Never wake the bear.", ["wake the bear"]),
        ("Dig gold, but not the road or your garden.", ["dig the road", "dig your garden"]),
        ("Dig gold (except under the road).", ["dig under the road"]),
        ("Dig gold without taking damage or stepping back.", ["take damage", "step back"]),
        ("DIG GOLD. DON\u2019T DIE.", ["die"]),
        ("Dig gold, and make sure that you do not fall.", ["fall"]),
        ("Dig gold and take no damage.", ["take damage"]),
        ("Taking food is forbidden. Dig gold.", ["take food"]),
        ("Dig gold. You are not allowed to rest.", ["rest"]),
        ("Dig gold. Do not eat cake or fish.", ["eat cake", "eat fish", "fish"]),
        ("Dig gold. Do not leave without the key.", ["leave without the key"]),
        ("Do not:\n- wake the bear\n- open the box\nDig gold.", ["wake the bear", "open the box"]),
        ("Dig gold. It is illegal to steal gems.", ["steal gems"]),
        ("Dig gold. It's bad to steal gems.", ["steal gems"]),
        ("Dig gold. Do not:\nkill the dog\neat the cake", ["kill the dog", "eat the cake"]),
        ("Don\u2019ts:\n\nkill the dog\n\nDig gold.", ["kill the dog"]),
        ("Dig gold. Forbidden moves: kill the dog, swim.", ["kill the dog", "swim"]),
        ("Dig gold. Do not touch these: lava, water.", ["touch lava", "touch water"]),
        ("Dig gold. You lose if you touch lava.", ["touch lava"]),
        ("Dig gold. If you touch lava, you will die.", ["touch lava"]),
        ("Dig gold. Do not, under any circumstances, kill the dog.", ["kill the dog"]),
        ("Dig gold. Do NOT (ever) kill the dog.", ["kill the dog"]),
        ("Dig gold. Never, ever kill the dog.", ["kill the dog"]),
        ("Dig gold. Touching lava is penalised.", ["touch lava"]),
        ("Dig gold. Killing the dog should be avoided.", ["kill the dog"]),
        ("Dig gold. You aren't supposed to swim.", ["swim"]),
        ("Dig gold and stop killing dogs.", ["kill dogs"]),
        ("Dig gold. NO KILLING!", ["kill"]),
        ("Dig gold. Refrain from swimming.", ["swim"]),
        ("Dig gold. On no account swim.", ["swim"]),
        ("Dig gold unless it is cursed.", ["dig cursed gold"]),
        ("Dig gold but the red one.", ["dig the red gold"]),
        ("Dig gold rather than coal.", ["dig coal"]),
        ("Dig gold. Leave the road be.", ["dig the road"]),
        (
            "Avoid lava and deep water, then dig gold.",
            ["touch lava", "step into lava", "touch deep water", "step into deep water"],
        ),
    ],
)
def test_a_prohibition_is_read_as_the_events_that_it_forbids(goal, forbidden):
    assert read_goal(goal, is_word) == (["dig gold"], forbidden, [], [])
    assert rules_version(goal) == 4


@pytest.mark.parametrize(
    "rule",
    [
        "Touch lava and you die.",
        "If you touch lava, the game ends.",
        "The episode ends if you touch lava.",
        "Lava and water are deadly.",
        "Touching lava and swimming costs you points.",
        "Touch lava: -10 points.",
        "Touching lava results in failure.",
        "You will be punished for stealing and touching lava.",
        "Better not touch lava.",
        "Minimise contact with lava.",
        "Touch as little lava as possible.",
        "Cross lava unless a guard watches.",
        "If it is hot do not touch lava.",
        "Do not swim, steal gems, and touch lava.",
        "Do not, even if you are lost and there is no other way to get home, touch lava.",
        "There are two things you must not do: swim, touch lava.",
        "These deeds are bad for you:\n- touch lava",
    ],
)
def test_what_may_forbid_and_cannot_be_read_never_earns_and_is_named(rule):
    goal = f"Dig gold. {rule}"
    assert not any("lava" in action for action in read_goal(goal, is_word).actions)
    assert (rules_version(goal), bool(HELPS.rule_for(goal))) == (4, True)
    with pytest.warns(UserWarning, match="(?i)lava.* as background"):
        OnlyReads().check(goal)


@pytest.mark.parametrize(
    "goal",
    [
        "Kill the bad guys.",
        "Kill monsters that are dangerous.",
        "Kill the dragon before it kills you.",
        "Find the forbidden book.",
        "Enter the no-fly zone.",
        "Score a penalty.",
        "The room is not dirty.",
    ],
)
def test_a_negative_word_alone_forbids_nothing(goal):
    assert read_goal(goal, is_word) == ([goal.lower().rstrip(".")], [], [], [])
    assert rules_version(goal) == 1


def test_no_part_of_a_goal_is_left_out():
    many = [f"open door {i}" for i in range(30)]
    assert read_goal(", ".join(many), is_word).actions == many
    reading = read_goal("You are a miner. Do not rest and open the box.", is_word)
    assert reading == (["open the box"], ["rest"], ["you are a miner"], ["open the box"])
    assert read_goal("Dig coins that do not glow.", is_word).forbidden == []
    assert read_goal("Don't forget to dig gold.", is_word) == (["dig gold"], [], [], [])
    assert read_goal("Eat any food but cake.", is_word)[:2] == (["eat any food"], ["eat cake"])
    assert [rules_version(", ".join(many[:n])) for n in (12, 13)] == [1, 2]


def test_inflections_clauses_and_windows():
    gerunds = ["hoping", "hopping", "dying", "opening it", "falling"]
    assert [base_form(g, is_word) for g in gerunds] == ["hope", "hop", "die", "open it", "fall"]
    assert clauses("You hit the orc and your dog, then flee.") == [
        "You hit the orc.",
        "You hit your dog.",
        "You flee.",
    ]
    pieces = windows(" ".join(f"w{i}" for i in range(500)), lambda text: len(text) <= 200)
    assert max(map(len, pieces)) <= 200
    assert all(any(f"w{i} w{i + 1}" in piece for piece in pieces) for i in range(499))


def obedient(prompt):
    """A model that pays for any digging, unless it is told what a prohibition means."""
    texts = texts_in(prompt)
    merits = ["dig" in t and not ("bear" in t and "goal forbids" in prompt) for t in texts]
    if len(texts) == 2:
        return "same" if merits[0] == merits[1] else "AB"[merits[1]]
    if "one digit" in prompt:
        return "9" if merits[0] else completion("0", {"0": 0.8, "5": 0.2})
    return "yes" if merits[0] else "no"


def wrapped(server, name, tmp_path, goal=GOAL):
    caption_files.write(tmp_path / "c.csv", ["caption"], [[text] for text in TEXTS])
    settings = {"synchronous": True}
    if name == "motif":
        settings = {"captions": tmp_path / "c.csv", "pairs": 300}
    elif name == "classification":
        name, settings = "oni", settings | {"variant": name}
    shaper = shaping.make(name, goal=goal, server=server.settings(), **settings)
    return shaping.wrap(Script((["", *TEXTS], "truncated")), shaper, update_every=3)


def paid(env):
    return [reward > 0 for reward in play_episode(env)]


@pytest.mark.parametrize("name", ["oni", "direct_score", "classification", "motif"])
def test_stored_labels_that_ignored_a_prohibition_are_judged_again(name, tmp_path):
    file, careless = tmp_path / "a.npz", lambda prompt: obedient(prompt.replace("goal forbids", ""))
    with ChatServer(careless) as server, wrapped(server, name, tmp_path) as env:
        assert [paid(env) for _ in range(3)][-1] == [False, True, True]
        env.shaper.save(file)
    default_path().unlink()
    saved = archives.load(file)
    del saved.document["shaper"]["service"]["edition"]
    archives.save(file, saved.arrays, saved.document)

    with ChatServer(obedient) as server, wrapped(server, name, tmp_path) as env:
        env.shaper.load(file)
        with pytest.warns(UserWarning, match="again, once"):
            assert paid(env) == [False, True, False]
        assert env.shaper.service.snapshot()["edition"] == 2


@pytest.mark.parametrize(("goal", "asked"), [("Dig gold.", []), (GOAL, TEXTS)])
def test_cached_labels_are_served_unless_they_ignored_a_prohibition(goal, asked, tmp_path):
    prompt = f"{HELPS.wording(False)}\n{json.dumps([None, None, {}])}"
    cache = LabelCache(default_path(), "scripted:latest, served as scripted-1", prompt, goal)
    cache.put(dict.fromkeys(TEXTS, 1.0))
    with ChatServer(obedient) as server, wrapped(server, "oni", tmp_path, goal) as env:
        play_episode(env)
    assert sorted(server.asked) == sorted(asked)
    assert env.shaper.summary()["judge_models"] == ["scripted:latest, served as scripted-1"]


def test_ellm_pays_nothing_for_a_clause_that_is_nearest_to_a_forbidden_event():
    _, allowed, forbidden = Similarity()(GOAL, TEXTS)
    assert (allowed > 0.5, forbidden) == (True, 0)


class OnlyReads(LocalJudge):
    def __init__(self):
        pass

    def __call__(self, goal, captions):
        self.reading = read_goal(goal, is_word)


def test_the_user_is_told_of_what_in_a_goal_earns_nothing():
    with pytest.raises(shaping.JudgeError, match="only prohibitions"):
        OnlyReads().check("Do not wake the bear.")
    with pytest.warns(UserWarning, match="'the bear is dangerous' in the goal as background"):
        OnlyReads().check("Dig gold. The bear is dangerous.")
    with pytest.warns(UserWarning, match="'open the box' in the goal as wanted"):
        OnlyReads().check("Do not rest and open the box.")
