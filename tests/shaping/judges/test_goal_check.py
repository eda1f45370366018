import warnings

import pytest

from shaping.judges.goal_check import GoalCheck
from shaping.judges.label_store import Labels


def said(rollouts):
    """Each rollout has 10,000 steps, and is given as its sightings and the judge's backlog."""
    check, labels = GoalCheck("Be wise."), Labels()
    labels.add({"You feel tough!": 1.0, "It's a wall.": 0.0})
    with warnings.catch_warnings(record=True, action="always") as caught:
        for sightings, backlog in rollouts:
            check.see(sightings, 10_000, labels, backlog)
    return [str(warning.message) for warning in caught]


def test_one_rare_approval_does_not_hide_a_goal_that_pays_for_nearly_nothing():
    (warning,) = said([({"You feel tough!": 1}, 0), *[({"It's a wall.": 900}, 0)] * 4])
    assert "such as 'You feel tough!', in only 1 of the first 20,000 steps" in warning


@pytest.mark.parametrize(("sightings", "doubted"), [(0, True), (1, False)])
def test_one_helpful_caption_is_enough_if_it_is_seen_often(sightings, doubted):
    assert len(said([({"You feel tough!": sightings}, 0)] * 2)) == doubted


def test_the_check_waits_for_a_judge_that_is_behind():
    behind = [({"It's a wall.": 9}, 3)] * 4
    assert not said(behind)
    assert "none of the first 2 captions" in said([*behind, ({}, 0)])[0]


def test_the_check_waits_a_while_for_a_caption_that_has_a_word_of_the_goal():
    unlabelled = [({"You feel wise!": 1}, 0)]
    assert (len(said(unlabelled * 9)), len(said(unlabelled * 10))) == (0, 1)
