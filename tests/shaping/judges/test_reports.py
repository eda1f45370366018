import pytest

from shaping.judges import reports
from shaping.judges.english import gist
from shaping.judges.goals import read_goal, rules_version

CAT = ["dig the cat", "touch the cat", "step into the cat"]
HAZARDS = [
    f"{verb} {place}" for place in ("pits", "bear traps") for verb in ("dig", "touch", "step into")
]


@pytest.mark.parametrize(
    ("sentence", "goal", "expected"),
    [
        ("The robot washes a cup.", "Wash cups.", "You wash a cup."),
        ("Agent carries the box", "Carry boxes.", "You carry the box"),
        ("The player is hit.", "Fight.", "You are hit."),
        ("The miner digs gold.", "Dig gold.", "The miner digs gold."),
        ("f - an apple.", "Eat.", "You pick up an apple."),
        ("a - a sword (weapon in hand).", "Fight.", "a - a sword (weapon in hand)."),
        ("$ - 41 gold pieces.", "Collect gold.", "You pick up 2 gold pieces."),
        ("You get 41 coins.", "Get at least ten coins at once.", "You get 41 coins."),
        ("You score 0 points, or -5 points.", "Score.", "You score 0 points, or -5 points."),
        ("You enter room 12.", "Enter the last room.", "You enter room 12."),
        ("You read a scroll labeled ELBIB YLOH.", "Read scrolls.", "You read a scroll."),
        ("You pet a cat named Tom.", "Pet Tom.", "You pet a cat named Tom."),
    ],
)
def test_a_sentence_loses_only_what_the_goal_ignores(sentence, goal, expected):
    assert reports.restated(sentence, goal) == expected


@pytest.mark.parametrize(
    ("sentence", "event", "expected"),
    [
        ("You hear a door open.", "open doors", False),
        ("There is an open door here.", "open doors", False),
        ("You see a key.", "pick up the key", False),
        ("You see a key.", "find the key", True),
        ("You can't open the door.", "open doors", False),
        ("You don't have the key, but you force the door.", "open doors", True),
        ("Their striker scores.", "score goals", False),
        ("Another room is cleared.", "clear rooms", True),
        ("Another goal scored!", "score goals", True),
        ("The door opens.", "open doors", True),
        ("This door is already open.", "open doors", False),
        ("You have already watered that plant.", "water plants", False),
        ("You already carry the key.", "pick up the key", False),
        ("The door is already open, so you walk in.", "enter the house", True),
        ("You open the door, which was already unlocked.", "open doors", True),
    ],
)
def test_sights_failures_and_strangers_report_no_deed(sentence, event, expected):
    assert reports.may_report(sentence, event) == expected


@pytest.mark.parametrize(
    ("goal", "actions", "forbidden"),
    [
        ("Pick up the wand and zap it.", ["pick up the wand", "zap the wand"], []),
        ("Take the key and make it to the exit.", ["take the key", "make it to the exit"], []),
        ("Build huts and roads for the king.", ["build huts", "build roads for the king"], []),
        ("Clear as many lines as you can.", ["clear lines"], []),
        ("Dig. Whatever happens, never swim.", ["dig"], ["swim"]),
        ("Dig. Fishing and hunting are both off limits.", ["dig"], ["fish", "hunt"]),
        ("Dig. Fishing counts as a foul.", ["dig"], ["fish"]),
        ("Dig while staying out of pits and bear traps.", ["dig"], HAZARDS),
        ("Pick as many apples and pears as you can.", ["pick apples", "pick pears"], []),
        ("Cut wood and stone for the hut.", ["cut wood", "cut stone for the hut"], []),
        ("Lift the vase, but do not drop it.", ["lift the vase"], ["drop the vase"]),
        ("Dig. The cat is off limits, so never hurt it.", ["dig"], [*CAT, "hurt the cat"]),
        ("You control a crane. Lift every crate you can find.", ["lift every crate"], []),
        ("Grow by planting trees and digging wells.", ["grow", "plant trees", "dig wells"], []),
        ("Reward picking plums, and penalise it for digging.", ["pick plums"], ["dig"]),
        ("Our bot is lazy, so we'd like to reward it for digging.", ["dig"], []),
        ("In this small world the farm robot should pull weeds.", ["pull weeds"], []),
        ("We have a crane. It should lift crates.", ["lift crates"], []),
        ("Football: score goals.", ["score goals"], []),
        ("Seaquest - rescue divers.", ["rescue divers"], []),
        ("Give way to cars and bikes.", ["give way to cars", "give way to bikes"], []),
        ("Dig. We want a calm day, so no shouting.", ["dig"], ["shout"]),
        (
            "Dig, but do not eat cake or go down the well.",
            ["dig"],
            ["eat cake", "go down the well"],
        ),
    ],
)
def test_goals_that_an_older_version_misread(goal, actions, forbidden):
    assert read_goal(goal, lambda word: False)[:2] == (actions, forbidden)
    assert rules_version(goal) == 4


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("light every lamp", "light a lamp"),
        ("pass the slow cars on the road", "pass a slow car"),
        ("catch fish to get through the winter", "catch fish"),
        ("put all the cups in the sink", "put a cup in the sink"),
        ("press the button on the left", "press the button on the left"),
        ("go down the stairs", "go down the stairs"),
        ("open doors", "open doors"),
    ],
)
def test_the_gist_of_an_action_is_what_one_step_can_do(action, expected):
    assert gist(action, lambda word: True) == expected


def test_a_leading_place_is_no_action_and_a_verb_with_for_is_one():
    reading = read_goal("In the shop, buy a hat and look for the exit.", lambda word: False)
    assert reading.actions == ["buy a hat", "look for the exit"]
