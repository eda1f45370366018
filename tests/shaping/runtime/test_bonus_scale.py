import warnings

import numpy as np
import pytest

import shaping
from shaping.runtime import bonus_scale
from shaping.runtime.bonus_scale import BonusScaleMonitor, measure
from tests.toys import Script, Wage, play_episode

SPARSE = [0] * 199 + [1]


def faults(task, bonus, shaper=None, terminates=True, **options):
    """Return what is said of episodes with these rewards, at a horizon of 100 steps."""
    task = np.tile(np.float32(task), (-(-bonus_scale.PERIOD // len(task)), 1)).T
    done = np.zeros(task.shape, bool)
    done[-1] = True
    paid = {"task": task, "wage": np.resize(np.float32(bonus), task.shape)}
    scales = BonusScaleMonitor(shaper or Wage(), 0.99, **options)
    with warnings.catch_warnings(record=True, action="always") as said:
        for _ in range(2):
            scales.add(*measure(paid, done & terminates, done, np.ones_like(done)))
    return [str(warning.message).split()[3] for warning in said]


@pytest.mark.parametrize(
    ("task", "bonus", "expected"),
    [
        (SPARSE, 0.009, []),
        (SPARSE, 0.011, ["may"]),
        (SPARSE, 0.021, ["outweighs", "may"]),
        (SPARSE, [0.021, -0.021], ["outweighs"]),
        ([0] * 200, 5, []),  # the task has yet to pay
        ([1] * 200, 1.5, []),  # the task itself pays for going on
        ([1] * 200, 2.5, ["outweighs"]),
        ([-1] * 200, 0.9, []),
        ([-1] * 200, 1.1, ["may"]),
    ],
)
def test_each_fault_is_named_once(task, bonus, expected):
    assert faults(task, bonus) == expected


def test_stalling_needs_an_ending_that_costs_the_bonus():
    assert faults(SPARSE, 0.011, non_episodic=["wage"]) == []
    assert faults(SPARSE, 0.011, terminates=False) == []


def test_an_invariant_bonus_may_be_any_size():
    assert faults(SPARSE, 5, shaping.guard(Wage(), invariant={"gamma": 0.99})) == []


def test_wrap_warns_unless_the_task_is_switched_off(monkeypatch):
    monkeypatch.setattr(bonus_scale, "PERIOD", 2)

    def play(**options):
        env = Script(([0, 1, 2], "terminated"), reward=0.1)
        play_episode(shaping.wrap(env, Wage(), update_every=2, **options))

    with pytest.warns(UserWarning, match="'wage' outweighs.*size is 2, and the task's 0.2"):
        play()
    with warnings.catch_warnings(action="error"):
        play(task_weight=0)


def test_the_seeds_of_a_run_warn_once_between_them():
    said = set()
    assert [faults([1] * 200, 2.5, warned=said) for _ in range(2)] == [["outweighs"], []]
