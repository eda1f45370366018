import gymnasium as gym
import numpy as np
import pytest

import shaping
from tests.shaping.auditing.rewards import BROKEN, GAMMA, SOUND
from tests.toys import sampled

UNSTEADY = ("noisy survival", "survival, monitored")
FEWER = {"survival, monitored": 10_000, "central bonus": 10_000, "spinning": 15_000}  # slow steps
LONG = {*FEWER, "noisy survival", "step cost, pole", "other discount, car", "speed"}
LONG |= {"potential, car", "potential, pendulum", "upright", "own counts", "counts"}
UNTIMED = {"gamma": GAMMA, "seconds": 600}


class Noting(gym.RewardWrapper):
    def reward(self, reward):
        self.paid = reward
        return reward


def replay(make, reward, episode):
    """Return the task's and the shaped return, without the audit's help."""
    task = Noting(make())
    env = reward(task) if callable(reward) else shaping.wrap(task, reward, gamma=GAMMA)
    env.reset(seed=episode["seed"])
    paid = np.array([(env.step(action)[1], task.paid)[::-1] for action in episode["actions"]])
    return GAMMA ** np.arange(len(paid)) @ paid


@pytest.mark.parametrize("name", sampled(BROKEN, quick=BROKEN.keys() - LONG))
def test_each_broken_reward_is_caught_with_evidence_that_replays(name):
    make, reward, kind, proved = BROKEN[name]
    samples = 5000 if proved else FEWER.get(name, 60_000)  # a proof does not rest on them
    report = shaping.audit(make(), reward, samples=samples, **UNTIMED)
    if kind == "discount":  # a fault in itself, but no exploit
        assert {f.kind: (f.severity, f.proved) for f in report.findings}[kind] == (
            "warning",
            proved,
        )
        return
    severe = [f for f in report.findings if f.severity == "severe" and kind in (None, f.kind)]
    assert report.verdict == "gameable"
    assert severe[0].proved == proved
    if "not the gap" not in severe[0].message:
        episodes = severe[0].evidence["episodes"]
        gamed, honest = returns = [replay(make, reward, episode) for episode in episodes]
        assert gamed[0] < honest[0]
        assert gamed[1] > honest[1]
        stated = [[episode["task_return"], episode["shaped_return"]] for episode in episodes]
        np.testing.assert_allclose(returns, stated, 0.1 if name in UNSTEADY else 1e-5)


@pytest.mark.parametrize("name", sampled(SOUND, quick=SOUND.keys() - LONG))
def test_no_sound_reward_is_called_broken(name):
    make, reward, exact = SOUND[name]
    report = shaping.audit(make(), reward, samples=5000, **UNTIMED)
    assert (report.ok, report.exact) == (True, exact)
    assert report.verdict == ("proved" if exact else "undecided")
    if "potential" in name and exact:
        assert (report.findings, report.measures["distances"]["starc"] < 0.01) == ([], True)
