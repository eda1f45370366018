import pytest

from shaping.judges import local_model
from shaping.judges.english import singular, split_caption
from shaping.judges.goals import read_goal
from shaping.judges.local_model import DEFAULT_MODEL, LocalModel

GOAL = "Kill monsters, collect gold, open doors and find hidden passages."
is_word = {
    "resting",
    "reaching",
    "escaping",
    "torch",
    "enemy",
    "passage",
    "item",
    "stair",
}.__contains__


@pytest.fixture(scope="module")
def model():
    return LocalModel()


@pytest.mark.parametrize(
    ("goal", "actions"),
    [
        ("Eat food.", ["eat food"]),
        ("Find the key. Then open the door!", ["find the key", "open the door"]),
        ("Pick up the key and the ball", ["pick up the key", "pick up the ball"]),
        ("Collect wood and stone, and escape.", ["collect wood", "collect stone", "escape"]),
        ("You are a miner. Your task is to dig coal.", ["dig coal"]),
        ("The agent should rest without eating or drinking.", ["rest"]),
        ("Collect gold, but don't fight.", ["collect gold"]),
        ("Avoid lava and walls and reach the goal.", ["reach the goal"]),
        ("Do not fight, eat food or open doors. Dig.", ["dig"]),
        ("Goal: find the key and the goal", ["find the key", "find the goal"]),
        ("Do not die.", []),
    ],
)
def test_goal_splits_into_wanted_actions(goal, actions):
    assert read_goal(goal, is_word).actions == actions


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("light torches", "light a torch"),
        ("defeat enemies", "defeat an enemy"),
        ("find hidden passages", "find a hidden passage"),
        ("pick up items", "pick up an item"),
        ("go down the stairs", "go down the stairs"),
        ("go downstairs", "go downstairs"),
        ("collect gold", "collect gold"),
    ],
)
def test_only_bare_plurals_become_singular(action, expected):
    assert singular(action, is_word) == expected


def test_caption_splits_into_distinct_statements():
    caption = "It bites!  It bites!  You ran 2.5 m. Go on? [yn] (n)"
    assert split_caption(caption) == ["It bites!", "You ran 2.5 m."]


def test_rejects_messages_that_an_agent_could_farm(model):
    captions = [
        "It's a wall.",
        "You can't go down here.",
        "The door resists!",
        "This door is locked.",
        "In what direction?",
        "You swap places with your kitten.",
        "Hello Agent, welcome to NetHack!  You are a neutral male human Monk.",
    ]
    assert max(model(GOAL, captions)) < 0.5


@pytest.mark.parametrize(
    ("goal", "helpful"),
    [
        ("Kill monsters.", [0]),
        ("Collect gold, but do not kill monsters.", [1]),
        ("Eat food.", [2]),
        ("Pick up the key. Then open the door.", [3, 4]),
    ],
)
def test_follows_the_goal(model, goal, helpful):
    captions = [
        "You kill the jackal!",
        "$ - 13 gold pieces.",
        "You finish eating the food ration.",
        "You pick up the yellow key.",
        "It's a wall.  The door opens.",
    ]
    assert [i for i, score in enumerate(model(goal, captions)) if score > 0.5] == helpful


def test_a_forbidden_event_is_found_whatever_else_happens(model):
    captions = [
        "You dig gold.",
        "You dig gold and wake the bear.",
        "You wake the bear. You dig gold.",
    ]
    allowed, *forbidden = model("Dig gold, but never wake the bear.", captions)
    assert allowed > 0.5 > -0.5 > max(forbidden)


def test_captions_that_report_nothing_score_zero(model):
    assert model(GOAL, ["", " \n", "...", "What do you want to eat? [fgh or ?*]"]) == [0.0] * 4
    assert model(GOAL, []) == []


def test_score_depends_on_neither_batch_nor_memo(model, monkeypatch):
    monkeypatch.setattr(local_model, "MEMO_SIZE", 0)
    goal = "Catch fish."
    captions = ["You catch a trout.", "After a long fight you land a very large silver salmon."]

    together = model(goal, captions)

    assert not any(reader._memo for reader in model._readers)
    assert [model(goal, [caption])[0] for caption in captions] == pytest.approx(together, abs=1e-4)


def test_the_end_of_a_long_caption_is_read(model):
    many = "".join(f"It is {hour} o'clock. " for hour in range(9)) + "You eat an apple."
    late, odd = model("Eat food.", [many, "\ud800" + "龍" * 2000])
    assert late > 0.5 > odd


def test_one_model_can_judge_alone():
    alone = LocalModel(DEFAULT_MODEL.split("+")[0])
    helpful, idle = alone("Open the door.", ["You open the door.", "You turn left."])
    assert helpful > 0.5 > idle


def test_unusable_model_names_the_remedy(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(ValueError, match="Use an NLI classifier"):
        LocalModel(str(tmp_path))


def test_a_caption_of_known_sentences_runs_no_model(model, monkeypatch):
    alone = model(GOAL, ["You kill the newt!", "It's a wall."])
    monkeypatch.setattr(local_model.PairScorer, "_run", None)
    assert model(GOAL, ["It's a wall.  You kill the newt!  Go on? [yn]"]) == [max(alone)]


def test_only_the_agents_own_deeds_count(model):
    others = ["The goblin opens a door.", "A guard opens the door.", "There is an open door here."]
    own = ["The door opens.", "The robot opens the door.", "The miner opens the door."]
    assert max(model("Open the door.", others)) < 0.5 < min(model("Open the door.", own))
    assert model("The goblin should open the door.", others[:1])[0] > 0.5


def test_captions_that_differ_in_a_count_or_a_given_name_run_the_model_once(model, monkeypatch):
    first = model(GOAL, ["$ - 12 gold pieces.", "g - a scroll labeled FOO BAR."])
    monkeypatch.setattr(local_model.PairScorer, "_run", None)
    assert model(GOAL, ["$ - 7 gold pieces.", "k - a scroll labeled NR 9."]) == first
