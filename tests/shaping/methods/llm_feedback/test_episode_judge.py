import functools

import gymnasium as gym
import numpy as np
import pytest

import shaping
from tests.chat_server import ChatServer
from tests.toys import Script, play_episode

GOOD = ["You wake.", "", "You eat.", "You eat.", "You sleep."], "terminated"
BAD = ["You wake.", "You sleep."], "truncated"


def judge_that_notes(accounts, **settings):
    def judge(goal, account):
        accounts.append(account)
        return 0.8 if "eat" in account else 0.3

    return shaping.make("episode_judge", goal="Eat.", judge=judge, **settings)


def test_the_very_episode_is_paid_at_its_end_and_each_account_is_judged_once():
    accounts = []
    env = shaping.wrap(Script(GOOD, BAD), judge_that_notes(accounts, weight=2))
    assert [play_episode(env) for _ in range(3)] == [[0, 0, 0, 2], [0], [0, 0, 0, 2]]
    assert accounts == ["You wake. You eat. You eat. You sleep.", "You wake. You sleep."]
    assert env.shaper.summary()["most_rewarded"] == [{"caption": accounts[0], "reward": 4}]


@pytest.mark.filterwarnings("ignore:All 2 of")
def test_a_run_at_its_cap_goes_on_with_the_verdicts_that_it_has(tmp_path):
    with ChatServer(lambda _: "yes") as server:
        shaper = shaping.make("episode_judge", goal="Eat.", server=server.settings(max_requests=2))
        first, second = (shaping.wrap(Script(GOOD, BAD), shaper) for _ in range(2))
        play_episode(first)
        first.shaper.save(tmp_path / "a.npz")
        second.shaper.load(tmp_path / "a.npz")
        assert [play_episode(second)[-1] for _ in range(2)] == [1, 0]
    assert len(server.asked) == 1


def test_an_abandoned_episode_leaves_no_trace():
    env = shaping.wrap(Script(GOOD, BAD), judge_that_notes([]))
    env.reset()
    env.step(0), env.step(0)
    assert play_episode(env) == [0]


def test_environments_keep_their_own_accounts_inside_a_sum():
    base = gym.vector.SyncVectorEnv([functools.partial(Script, episode) for episode in (GOOD, BAD)])
    env = shaping.wrap(base, shaping.combine(conduct=judge_that_notes([])))
    env.reset()
    rewards = np.array([env.step(np.zeros(2, int))[1] for _ in range(4)])
    assert rewards.T.tolist() == [[0, 0, 0, 1], [0, 0, 0, 0]]


def test_a_corrected_account_is_not_asked_about():
    accounts = []
    shaper = judge_that_notes(accounts, corrections={"You wake. You sleep.": True})
    assert (play_episode(shaping.wrap(Script(BAD), shaper)), accounts) == ([1], [])


@pytest.mark.filterwarnings("ignore:The server at")
def test_examples_reach_a_server_and_a_missing_verdict_is_counted_but_not_kept():
    answers = iter([500, 500, "Yes"])
    with ChatServer(lambda _: next(answers)) as server:
        settings = {"server": server.settings(), "examples": {"You nap.": True, "You run.": False}}
        env = shaping.wrap(Script(BAD), shaping.make("episode_judge", goal="Rest.", **settings))
        assert play_episode(env) + play_episode(env) == [0, 1]
    prompt = server.requests[-1]["messages"][0]["content"]
    assert 'Rest.\nWanted: "You nap."\nNot wanted: "You run."' in prompt
    assert env.shaper.summary()["unjudged_episodes"] == 1
