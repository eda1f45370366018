"""Environments and judges whose right answers are known."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Script(gym.Env):
    """Plays ``episodes`` in a loop, whatever the action. Each is (states, how it ends).

    A state is shown as the observation if it is a number, and as the caption if it is text.
    Like NLE, it overwrites one array.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, *episodes, reward=0.0):
        self.episodes, self.reward, self.played = episodes, reward, -1
        self.array = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.played += 1
        self.states, self.ending = self.episodes[self.played % len(self.episodes)]
        self.t = 0
        return self._show()

    def step(self, action):
        self.t += 1
        ending = self.ending if self.t == len(self.states) - 1 else None
        obs, info = self._show()
        ends = ending in ("terminated", "both"), ending in ("truncated", "both")
        return obs, self.reward, *ends, info

    def _show(self):
        state = self.states[self.t]
        self.array[0] = self.t if isinstance(state, str) else state
        return self.array, {"caption": state if isinstance(state, str) else f"At {state}."}


def play_episode(env):
    """Return one episode's rewards."""
    env.reset()
    rewards, done = [], False
    while not done:
        _, reward, terminated, truncated, _ = env.step(0)
        rewards.append(reward)
        done = terminated or truncated
    return rewards


class Corridor(gym.Env):
    """Five cells; action 1 goes right. The last cell pays 1. Captions name the direction."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)

    def __init__(self, nan_at=None, numbered=False):
        self.nan_at, self.numbered, self.steps = nan_at, numbered, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {"caption": ""}

    def step(self, action):
        self.steps += 1
        self.cell = max(0, self.cell + (1 if action else -1))
        done = self.cell == 4
        caption = f"You go {'right' if action else 'left'} to {self.cell}."
        caption += f" Turn {self.steps}." * self.numbered
        reward = np.nan if self.steps == self.nan_at else float(done)
        return self.cell, reward, done, False, {"caption": caption, "is_success": done}


gym.register("Corridor-v0", Corridor, max_episode_steps=12, disable_env_checker=True)


def likes_the_end(goal, caption):
    return caption.endswith("to 4.")


def mentions_goal(goal, caption):
    return goal in caption


def fails_on_demand(goal, caption):
    if Path(os.environ["BREAK_JUDGE"]).exists() and "Turn 40." in caption:
        raise RuntimeError("out of memory")
    return 1.0


def cell(obs):
    return float(obs)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
