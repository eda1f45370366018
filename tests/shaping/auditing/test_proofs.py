"""What a proof must check, and may not assume. Each bonus lies where random play does not go."""

import collections
import itertools
import random
import time

import gymnasium as gym
import numpy as np
import pytest

import shaping
from tests.shaping.auditing.rewards import GAMMA, Bicycle, adding, lake, nearness, potential

QUICK = {"gamma": GAMMA, "samples": 200, "seconds": 600}
ROUND = (4, 8, 9, 10, 6, 2, 1, 0)  # the cells around the first hole
TRAIL = collections.deque(maxlen=len(ROUND))


def audit(env, reward, **settings):
    return shaping.audit(env, reward, **QUICK | settings)


def on_arrival(bonus):
    return adding(lambda _, before, action, after, *ends: bonus(after))


def for_a_round(trail):
    def bonus(cell):
        trail.append(cell)
        return 3.0 * (tuple(trail) == ROUND)

    return bonus


def by_a_global(step):
    TRAIL.append(step.next_obs)
    return 3.0 * (tuple(TRAIL) == ROUND)


class Rounds(gym.Wrapper):
    def reset(self, **options):
        self.stage = 0
        return self.env.reset(**options)

    def step(self, action):
        cell, reward, *rest = self.env.step(action)
        self.stage = (self.stage + 1) * (cell == ROUND[self.stage])
        laps, self.stage = divmod(self.stage, len(ROUND))
        return cell, reward + 3.0 * laps, *rest


class Slotted:
    __slots__ = ("steps",)

    def __call__(self, cell):
        self.steps = getattr(self, "steps", 0) + 1
        return 1.0 * (self.steps > 10**7)


class Late(gym.RewardWrapper):
    steps = 0

    def reward(self, reward):
        Late.steps += 1
        return reward + (Late.steps > 10**7)


def after_a_while(steps):
    return on_arrival(lambda cell: next(steps) > 10**7)


def late_in_the_episode(env, before, action, after, *ends):
    return after == 14 and env.get_wrapper_attr("_elapsed_steps") > 90


UNPROVABLE = {
    "closure": (on_arrival(for_a_round(collections.deque(maxlen=8))), "varies"),
    "global": (shaping.make("heuristic", aux=by_a_global), "varies"),
    "slot": (on_arrival(Slotted()), "varies"),
    "class": (Late, "varies"),
    "iterator": (after_a_while(itertools.count()), "varies"),
    "generator": (after_a_while(n for n in itertools.count()), "cannot read what a generator"),
    "elapsed steps": (adding(late_in_the_episode), "_elapsed_steps"),
    "random": (on_arrival(lambda cell: 1e9 * (random.random() < 1e-7)), "random numbers"),
    "numpy": (on_arrival(lambda cell: 1e9 * (np.random.rand() < 1e-7)), "random numbers"),
    "wrapper's generator": (
        adding(lambda env, *_: env.np_random.random() < 1e-7),
        "random numbers",
    ),
    "task's generator": (
        adding(lambda e, *_: e.unwrapped.np_random.random() < 1e-7),
        "random numbers",
    ),
    "new generator": (on_arrival(lambda _: np.random.default_rng().random() < 1e-7), "default_rng"),
    "clock": (on_arrival(lambda cell: time.time() < 0), "uses time"),
    "limit": (adding(lambda _, s, a, to, ended, cut: 50 * (cut and to == 14)), "time limit"),
    "rounding": (
        lambda env: on_arrival(lambda cell: 0.5 * (cell == 1))(potential(lambda _: 1e11)(env)),
        "rounding",
    ),
}


@pytest.mark.parametrize("name", UNPROVABLE)
def test_what_cannot_be_known_is_not_proved(name):
    reward, reason = UNPROVABLE[name]
    report = audit(lake(), reward)
    assert not report.exact
    assert "Proved" not in str(report)
    assert reason in " ".join(report.notes)


def test_a_wrappers_memory_is_searched_for_an_exploit():
    report = audit(lake(), Rounds)
    assert (report.exact, report.ok, report.findings[0].kind) == (False, False, "loop")
    assert "'stage' of Rounds" in report.notes[0]


@pytest.mark.parametrize("held", ["wrapped", "bare"])
def test_a_reward_that_holds_the_environment_sees_it_move(held):
    env = lake()
    env.reset(seed=0)
    own = env if held == "wrapped" else env.unwrapped
    report = audit(env, on_arrival(lambda _: 0.5 * (own.unwrapped.s == 4)))
    assert (report.exact, report.ok) == (True, False)
    assert "stepped the original" in report.notes[0]


def test_what_the_task_notes_in_a_step_is_there_for_the_reward():
    def pushing(env, before, action, after, *ends):
        return 0.5 * (before == 14 and action == 1 and env.unwrapped.lastaction == 1)

    assert not audit(lake(), adding(pushing)).ok


class Logged(gym.RewardWrapper):
    def reward(self, reward):
        self.latest = self.unwrapped.s, reward
        return reward


def test_accounts_that_no_reward_reads_leave_the_proof():
    env = gym.wrappers.RecordEpisodeStatistics(lake())
    report = audit(env, lambda env: Logged(potential(nearness)(env)))
    assert report.verdict == "proved"


class Lanes(Bicycle):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.muddy = self.np_random.random() < 1e-3
        return 0, {}


class Timed(Bicycle):
    def reset(self, *, seed=None, options=None):
        self.age = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.age += 1
        return super().step(action)


def test_one_level_proves_nothing_of_the_others():
    report = audit(gym.wrappers.TimeLimit(Lanes(), 50), adding(lambda e, *_: e.unwrapped.muddy))
    assert not report.exact
    assert "its own level" in report.notes[0]


def test_a_users_clock_is_tried_at_every_time():
    def timed(bonus):
        return audit(gym.wrappers.TimeLimit(Timed(), 50), adding(bonus))

    assert timed(lambda *_: 0).exact
    assert not timed(lambda env, s, action, *_: 9 * (env.unwrapped.age == 41 and not action)).exact
