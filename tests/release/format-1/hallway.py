"""A user's task and functions. Stored files name this module and hold its hash: never edit it."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import shaping

CELLS, LIMIT = 5, 8
ROOMS = ("porch", "hall", "study", "kitchen", "garden")
MISSIONS = ("go right to the garden", "go left to the porch")
_TEXT = spaces.Text(40, charset="abcdefghijklmnopqrstuvwxyz ")
_VECTOR = spaces.Box(-1, 1, (2,))
_PATTERN = np.arange(2 * 8 * 8 * 3).reshape(2, 8, 8, 3)


def _vector(cell):
    return np.array([cell / 4, cell % 2 - 0.5], np.float32)


def _frames(cell):
    return (_PATTERN * (7 + 6 * cell) % 256).astype(np.uint8)


VIEWS = {
    "vector": (_VECTOR, _vector),
    "cell": (spaces.Discrete(CELLS), int),
    "text": (_TEXT, lambda cell: ROOMS[cell]),
    "dict": (
        spaces.Dict(place=_VECTOR, mission=_TEXT),
        lambda cell: {"place": _vector(cell), "mission": MISSIONS[0]},
    ),
    "int64": (spaces.Box(0, 9, (2,), np.int64), lambda cell: np.array([cell, 7])),
    "large": (spaces.Box(0, 2**62, (2,), np.int64), lambda cell: np.array([2**40 + cell, 7])),
    "float64": (spaces.Box(0, 9, (1,), np.float64), lambda cell: np.array([cell / 10])),
    "pixels": (spaces.Box(0, 255, (8, 8, 3), np.uint8), lambda cell: _frames(cell)[0]),
    "frames": (spaces.Box(0, 255, (2, 8, 8, 3), np.uint8), _frames),
}


class Hallway(gym.Env):
    """Action 1 goes right, and the last cell pays 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, view="vector"):
        self.observation_space, self.show = VIEWS[view]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.show(0), self._info("")

    def step(self, action):
        self.cell = max(0, self.cell + (1 if action else -1))
        done, caption = self.cell == CELLS - 1, f"You enter the {ROOMS[self.cell]}."
        return self.show(self.cell), float(done), done, False, self._info(caption)

    def _info(self, caption):
        return {"caption": caption, "is_success": self.cell == CELLS - 1, "cell": self.cell}


class Errand(gym.Env):
    """From the middle, go to the end that the mission names. The missions take turns."""

    observation_space = spaces.Dict(place=_VECTOR, mission=_TEXT)
    action_space = spaces.Discrete(2)
    episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.episodes = 2, self.episodes + 1
        return self._show(), {}

    def step(self, action):
        self.cell += 1 if action else -1
        won = self.cell == (0 if self.episodes % 2 else 4)
        return self._show(), float(won), self.cell in (0, 4), False, {"is_success": won}

    def _show(self):
        return {"place": _vector(self.cell), "mission": MISSIONS[self.episodes % 2]}


class JaxHallway(shaping.JaxEnv):
    observation_space = _VECTOR
    action_space = Hallway.action_space

    def reset(self, key):
        return {"cell": jax.random.randint(key, (), 0, 2), "time": 0}

    def step(self, key, state, action):
        cell, time = jnp.maximum(0, state["cell"] + 2 * action - 1), state["time"] + 1
        return {"cell": cell, "time": time}, 1.0 * (cell == 4), cell == 4, time == LIMIT

    def observe(self, state):
        cell = state["cell"]
        return jnp.array([cell / 4, cell % 2 - 0.5]), {"is_success": cell == 4}


gym.register("Hallway-v0", Hallway, max_episode_steps=LIMIT, disable_env_checker=True)
gym.register("Errand-v0", Errand, max_episode_steps=LIMIT, disable_env_checker=True)


class Record(shaping.Shaper):
    """A user's own method: it pays for passing the mean place of the last rollout."""

    name = "record"
    weight: float = 1.0

    def init(self, key, spec):
        return shaping.State(shared={"mean": jnp.zeros(())})

    def score(self, state, transition, record):
        return self.weight * (transition.next_obs[:, 0] - state.shared["mean"])

    def update(self, state, rollout, key):
        return state.replace(shared={"mean": rollout.next_obs[..., 0].mean()}), {}


class Wage(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 0.5


def frozen_lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


@shaping.traceable
def place(obs):
    return obs[0]


@shaping.traceable
def arrival(step):
    return step.next_obs[0]


def cell(obs):
    return round(4 * float(obs[0]))


def room(obs):
    return ROOMS[cell(obs)]


def tenths(obs):
    return cell(obs) / 10


def wide(obs):
    return np.array([2**40 + cell(obs), -3])


def mixed(obs):
    return room(obs), cell(obs), {"lit": cell(obs) > 1, "tag": b"x"}, None, frozenset({1, "a"})


def letters(text):
    return np.bincount(np.frombuffer(text.encode(), np.uint8) % 32, minlength=32)


def likes_the_far_end(goal, caption):
    return 0.9 if "garden" in caption else 0.7 if "kitchen" in caption else 0.1


def likes_long_captions(goal, caption):
    return float(len(caption) > 16)
