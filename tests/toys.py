"""Environments and judges whose right answers are known."""

import copy
import functools
import os
import re
import time
from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from PIL import ImageColor

import shaping
from shaping.methods.exploration.catalog import SCALES
from shaping.methods.exploration.episodic import Episodic
from shaping.methods.exploration.neighbours import Neighbours
from shaping.methods.exploration.neural import Neural
from shaping.storage.demonstrations import Demonstrations, RecordedEpisode, write
from shaping.storage.recorded_steps import RecordedSteps
from shaping.storage.steps import Steps

BONUSES = {bonus.name: bonus for bonus in SCALES}
PRETRAINED = ("eager", "learn")
TABULAR = ("exprd", "expadard")
IMITATING, ON_GOALS = ("gail", "airl", "csirl"), ("goalgail",)
# One method for each kind of state and feature. The conformance test takes all of them.
SAMPLE = ("none", "potential", "first_visit", "rnd", "e3b", "oni", "eager", "heuristic")
RECORDING = Path(__file__).parent / "data" / "script-captions.csv"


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
        caption = state if isinstance(state, str) else f"At {state}."
        return self.array, {"caption": caption, "number": float(self.array[0])}


class Reach(gym.Env):
    """A point on a line, which costs 1 for each step that ends away from its goal."""

    line = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    observation_space = spaces.Dict(observation=line, achieved_goal=line, desired_goal=line)
    action_space = spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.goal, self.t = np.zeros(1), self.np_random.uniform(-9, 9, 1), 0
        return self._obs(), {"near": 0.0}

    def step(self, action):
        self.x, self.t = self.x + action, self.t + 1
        reward = float(self.compute_reward(self.x, self.goal, {}))
        return self._obs(), reward, False, self.t == 8, {"near": 0.0, "is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (abs(achieved_goal - desired_goal)[..., 0] > 0.5)

    def _obs(self):
        return {"observation": self.x, "achieved_goal": self.x, "desired_goal": self.goal}


class JaxScript(shaping.JaxEnv):
    """One episode of ``Script``, over and over, in compiled code."""

    states: tuple = shaping.static()
    ending: str = shaping.static()
    reward: float = 0.0

    observation_space = Script.observation_space
    action_space = Script.action_space

    def reset(self, key):
        return 0

    def step(self, key, t, action):
        last = t + 2 == len(self.states)
        ends = self.ending in ("terminated", "both"), self.ending in ("truncated", "both")
        return t + 1, self.reward, last & ends[0], last & ends[1]

    def observe(self, t):
        captions = tuple(f"At {state}." for state in self.states)
        number = jnp.array(self.states, float)[t]
        return number[None], {"caption": shaping.Choice(t, captions), "number": number}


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

    def __init__(self, nan_at=None, numbered=False, one_way=False):
        self.one_way = one_way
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

    def action_masks(self):
        return [not self.one_way, True]


gym.register("Corridor-v0", Corridor, max_episode_steps=12, disable_env_checker=True)


class Hall(gym.Env):
    """Pays 1 at the far end, twenty steps away. Of four actions, only the last leads there."""

    observation_space = spaces.Discrete(21)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell = max(0, self.cell + (1 if action == 3 else -1))
        return self.cell, float(self.cell == 20), self.cell == 20, False, {}


gym.register("Hall-v0", Hall, max_episode_steps=40)


class JaxCorridor(shaping.JaxEnv):
    """``Corridor`` in compiled code, from a random one of its first two cells."""

    nan_at: int = -1

    observation_space = Corridor.observation_space
    action_space = Corridor.action_space

    def reset(self, key):
        return jax.random.randint(key, (), 0, 2), 0

    def step(self, key, state, action):
        cell, steps = jnp.maximum(0, state[0] + 2 * action - 1), state[1] + 1
        reward = jnp.where(steps == self.nan_at, jnp.nan, cell == 4)
        return (cell, steps), reward, cell == 4, steps == 12

    def observe(self, state):
        caption = shaping.Choice(state[0], tuple(f"You go to {cell}." for cell in range(5)))
        return state[0], {"caption": caption, "is_success": state[0] == 4}


@shaping.traceable
def traced_cell(obs):
    return obs / 4


@shaping.traceable
def untraceable_cell(obs):
    return 1.0 if obs > 2 else 0.0


class Wage(shaping.Shaper):
    name = "wage"
    weight: float = 1.0

    def score(self, state, transition, record):
        return jnp.full_like(transition.reward, self.weight)


def facing(obs):
    return float(obs["direction"])


def likes_the_end(goal, caption):
    return caption.endswith("to 4.")


def mentions_goal(goal, caption):
    return goal in caption


def wants_30_percent(goal, account):
    offer = float(re.search(r"offers the agent \$([\d.]+)\. ", account)[1])
    return (offer < 3) == ("rejects" in account)


def raw(name, **settings):
    """Make a bonus that pays its equation as it stands."""
    unscaled = {"weight": 1, "normalize": "none", "center": False, "half_life": None}
    return shaping.make(name, **unscaled | settings)


def wrappable():
    """Those that need no learner, table or goal. ``wrap`` refuses the others on ``Script``."""
    names = [name for name in shaping.available() if name not in (*TABULAR, *ON_GOALS)]
    return [name for name in names if name in PRETRAINED or not every_method(name).needs]


def sampled(names, quick=SAMPLE):
    """The cases of a test, of which all but ``quick`` are left to ``make test-integration``."""
    later = pytest.mark.integration
    return [pytest.param(name, marks=() if name in quick else later) for name in names]


def every_method(name, **settings):
    """Make a method, with what it needs to run on ``Script``, and to learn there quickly."""
    if name in PRETRAINED:
        model = counting_model(name, int(Script.action_space.n))
        return shaping.make(name, **{"goal": "Count upwards.", "model": model} | settings)
    if name in (*IMITATING, *ON_GOALS):
        small = {"demonstrations": counting_expert(), "hidden": (), "batch_size": 4, "memory": 16}
        small |= {"task_keys": ()} if name == "csirl" else {}
        return shaping.make(name, **small | settings)
    if name == "pldm":
        small = {"demonstrations": counting_expert(), "hidden": (), "batch_size": 4, "updates": 2}
        return shaping.make(name, **small | {"target": [4]} | settings)
    judged = {"goal": "1", "judge": mentions_goal}
    needed = {
        "potential": {"phi": first_entry},
        "goal_distance": {"target": [4], "updates": 2, "batch_size": 8, "horizon": 10},
        **{name: judged | {"synchronous": True} for name in ("oni", "ellm", "direct_score")},
        "motif": judged | {"captions": RECORDING, "pairs": 32, "batch_size": 32},
        "episode_judge": judged,
        "goal_similarity": {"goal": "At 2.", "encoder": letters},
        "progress_counts": {"code": "def progress(x): return [x], [True]", "state": first_entry},
        "card": {"code": "def reward(x, action): return x, {}", "state": first_entry},
        **{name: {"aux": rise} for name in ("heuristic", "barfi", "bipars")},
        **{name: {"task": frozen_lake} for name in TABULAR},
        "multi_fidelity": {"low": rise, "high": rise, "share": 0.5},
        "explors": {"capacity": 64},
        "heron": {"signals": ["number"], "margin": 0, "hidden": (), "updates": 2, "capacity": 32},
        "airs": {"arms": ["none", "first_visit"]},
    }
    small = {}
    if name in BONUSES and issubclass(BONUSES[name], Neural):
        small = {"hidden": (), "dimension": 4}  # layers take time to compile
        if issubclass(BONUSES[name], Episodic):  # or else it would see only a number's sign
            small["hidden"] = (8,)
        if issubclass(BONUSES[name], Neighbours):
            small |= {"k": 2, "capacity": 8, "stride": 1}
    return shaping.make(name, **small | needed.get(name, {}) | settings)


def letters(text):
    return np.bincount(np.frombuffer(text.encode(), np.uint8) % 32, minlength=32)


def counting(actions=2, episodes=200):
    """Demonstrations for ``Script``: its number goes up with action 0, and down with the last."""
    random = np.random.default_rng(0)
    down, lengths = random.integers(2, size=episodes), random.integers(2, 6, episodes)
    counts = [(1 - 2 * d) * np.arange(1, n + 1) for d, n in zip(down, lengths, strict=True)]
    return Demonstrations(
        Script.observation_space,
        actions,
        [("Count upwards.", "Count downwards.")[d] for d in down],
        lengths,
        np.ones(episodes),
        np.repeat(down * (actions - 1), lengths),
        np.concatenate(counts, dtype=np.float32)[:, None],
    )


class Colours:
    """An image-text model that knows colours alone."""

    def image(self, image):
        return image.min(axis=(0, 1)) + np.float32([1, 2, 3]) - 100

    def text(self, text):
        words = [word for word in text.split() if word in ImageColor.colormap] or ["white"]
        return ImageColor.getrgb(words[0]) + np.float32([1, 2, 3]) - 100


def counting_expert():
    obs, t = np.arange(4, dtype=np.float32)[:, None], np.arange(3)
    return RecordedSteps(Steps(obs[:-1], 0 * t, obs[1:], t == 2, t >= 0, 2 - t, 0 * obs[1:, 0]))


def demonstrated(env, path, policy, episodes=3):
    """Record ``policy`` as a Minari dataset."""

    def episode(seed):
        observations, actions, rewards, ends = [copy.deepcopy(env.reset(seed=seed)[0])], [], [], [0]
        while not any(ends):
            actions.append(policy(observations[-1]))
            obs, reward, *ends, _ = env.step(actions[-1])
            observations.append(copy.deepcopy(obs))
            rewards.append(reward)
        return RecordedEpisode(None, seed, observations, actions, rewards, ends[0])

    write(path, env.observation_space, env.action_space, map(episode, range(episodes)), {})
    return path


@functools.cache
def counting_model(name, actions=2, **settings):
    return shaping.make(name, updates=40, **settings).make_model(counting(actions))


@shaping.traceable
def first_entry(obs):
    return obs[0]


@shaping.traceable
def rise(step):
    return step.next_obs[0] - step.obs[0]


def frozen_lake():
    return gym.make("FrozenLake-v1")


def fails_on_demand(goal, caption):
    if Path(os.environ["BREAK_JUDGE"]).exists() and caption.endswith(("Turn 40.", "go to 4.")):
        raise RuntimeError("out of memory")
    return 1.0


def cell(obs):
    return float(obs)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@shaping.traceable
def turns(step):
    return 1.0 * (step.action < 2)
