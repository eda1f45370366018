"""How the guards learn which episodes succeeded."""

import gymnasium as gym
import pytest

import shaping
from tests.toys import Script, play_episode


class Ending(gym.Wrapper):
    """Two steps, which pay ``rewards``. The last terminates, and adds ``info``."""

    def __init__(self, rewards, info):
        super().__init__(Script(([0, 1, 2], "terminated")))
        self.rewards, self.info = rewards, info

    def step(self, action):
        obs, _, ended, cut, info = self.env.step(action)
        return obs, self.rewards[ended], ended, cut, info | (self.info if ended else {})


@pytest.mark.parametrize(
    ("rewards", "info", "succeeded"),
    [
        ((0, 0), {"success": True}, True),
        ((0, 1), {"success": False}, False),
        ((0, 1), {"is_success": False, "success": True}, False),
        ((0, 0), {"is_success": True, "success": "partly"}, True),
        ((-1, 1), {}, True),
        ((0, 0), {}, False),
        ((1, 1), {}, False),  # a wage for staying alive, and then a fall
    ],
)
def test_the_gate_opens_for_a_success(rewards, info, succeeded):
    shaper = shaping.make("heuristic", aux="number", gate=True)
    env = shaping.wrap(Ending(rewards, info), shaper, task_weight=0)
    assert play_episode(env) == [0, 3 * succeeded]


def test_a_key_of_the_users_is_the_only_source():
    shaper = shaping.make("heuristic", aux="number", gate={"success": "won"})
    env = shaping.wrap(Ending((0, 1), {"success": True}), shaper, task_weight=0)
    assert play_episode(env) == [0, 0]
