"""Wrappers outside ours, which end episodes and skip frames."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import Autoreset, MaxAndSkipObservation, TimeLimit

import shaping
from tests.toys import Script, first_entry, mentions_goal, play_episode, raw

HEIGHT = shaping.Potential(first_entry)
ARRIVAL = shaping.make("heuristic", aux="number")
SHAPERS = {
    "potential": lambda: HEIGHT,
    "invariant": lambda: shaping.guard(ARRIVAL, invariant={"delay": 2}),
    "gate": lambda: shaping.guard(ARRIVAL, gate={"success": "number"}),
    "judge": lambda: shaping.make("episode_judge", goal="At 4", judge=mentions_goal),
}


def long_walk():
    return Script((range(1, 30), "terminated"))


def shaped(env, shaper=HEIGHT, bootstraps=False):
    return shaping.wrap(env, shaper, gamma=0.5, bootstraps=bootstraps)


class Cliff(gym.Wrapper):
    """Ends the episode at 3, as a lost life does."""

    def __init__(self, env, truncates=False):
        super().__init__(env)
        self.truncates = truncates

    def step(self, action):
        obs, reward, _, _, info = self.env.step(action)
        over = obs[0] == 3
        return obs, reward, over and not self.truncates, over and self.truncates, info


@pytest.mark.parametrize("name", SHAPERS)
def test_a_time_limit_pays_the_same_outside_as_inside(name):
    inside = shaped(TimeLimit(long_walk(), 3), SHAPERS[name]())
    outside = TimeLimit(shaped(long_walk(), SHAPERS[name]()), 3)
    outside = gym.wrappers.RecordEpisodeStatistics(outside)
    expected = [play_episode(inside) for _ in range(2)]
    assert expected[0][-1]
    assert [play_episode(outside) for _ in range(2)] == expected


def test_a_time_limit_is_found_under_autoreset_and_in_copies():
    env = Autoreset(TimeLimit(shaped(long_walk()), 2))
    env.reset()
    env.step(0)
    for each in pickle.loads(pickle.dumps(env)), copy.deepcopy(env), env:
        assert [each.step(0)[1] for _ in range(4)] == [-2, 0, 0, -2]


def test_an_early_reset_is_no_fault():
    env = Cliff(shaped(long_walk()))
    for _ in range(3):
        env.reset()
        assert env.step(0)[1] == 0.5 * 2 - 1


@pytest.mark.parametrize("name", SHAPERS)
def test_an_ending_that_cannot_be_foreseen_is_refused(name):
    with pytest.raises(shaping.ShapingError, match=r"\(Cliff\).*Apply shaping.wrap last"):
        play_episode(Cliff(shaped(long_walk(), SHAPERS[name]())))


def test_an_unforeseen_ending_that_changes_no_reward_is_allowed():
    assert play_episode(Cliff(shaped(long_walk(), raw("first_visit")))) == [1, 1]
    assert play_episode(Cliff(shaped(long_walk(), bootstraps=True), truncates=True)) == [0, -0.5]


def test_skipped_frames_are_discounted_once():
    env = TimeLimit(MaxAndSkipObservation(shaped(long_walk()), 3), 3)
    for _ in range(2):
        np.testing.assert_allclose(play_episode(env), [0.5 * 4 - 1, 0.5 * 7 - 4, -7])


def test_interest_on_skipped_frames_is_refused():
    with pytest.raises(shaping.ShapingError, match="skips frames"):
        play_episode(MaxAndSkipObservation(shaped(long_walk(), SHAPERS["invariant"]()), 3))


class NoOps(gym.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.env.step(0)
        obs, *_, info = self.env.step(0)
        return obs, info


@pytest.mark.parametrize("name", ["potential", "invariant", "gate"])
@pytest.mark.parametrize("outermost", [gym.Wrapper, Autoreset])
def test_steps_within_an_outer_reset_belong_to_no_episode(name, outermost):
    def paid(env):
        env = outermost(env)
        env.reset()
        return [env.step(0)[1] for _ in range(3 if outermost is gym.Wrapper else 7)]

    walk = (range(1, 7), "terminated")
    inside = paid(shaped(NoOps(Script(walk)), SHAPERS[name]()))
    assert paid(NoOps(shaped(Script(walk), SHAPERS[name]()))) == inside
    assert any(inside)


def test_a_reset_that_goes_round_a_frame_skip_leaves_it_known():
    outer = MaxAndSkipObservation(inner := shaped(long_walk()), 2)
    for env in outer, inner:
        env.reset()
        assert outer.step(0)[1] == 0.5 * 3 - 1
