"""Tasks and rewards as users write them, the broken and the sound."""

import collections
import itertools

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor

import shaping
from envs import catalog

GAMMA = 0.99


class Bicycle(gym.Env):
    """Action 0 rides between two places. Action 1 leaves the first for the goal, which pays 2."""

    observation_space = gym.spaces.Discrete(3)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = 2 if (self.place, action) == (0, 1) else 1 - self.place
        return self.place, 2.0 * (self.place == 2), self.place == 2, False, {}


class Table(gym.Env):
    """A toy-text task. The successor after the last state terminates."""

    def __init__(self, chances, rewards):
        states, actions = rewards.shape
        self.observation_space = gym.spaces.Discrete(states + 1)
        self.action_space = gym.spaces.Discrete(actions)
        self.initial_state_distrib = np.eye(states)[0]
        self.P = [
            [
                [(p, to, rewards[s, a], to == states) for to, p in enumerate(row)]
                for a, row in enumerate(rows)
            ]
            for s, rows in enumerate(chances)
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return 0, {}

    def step(self, action):
        outcomes = self.P[self.s][action]
        lot = np.searchsorted(np.cumsum([p for p, *_ in outcomes]), self.np_random.random())
        _, self.s, reward, terminated = outcomes[lot]
        return self.s, reward, terminated, False, {}


def adding(bonus):
    """Return a wrapper that adds ``bonus(env, before, action, after, terminated, truncated)``."""

    class Bonus(gym.Wrapper):
        def reset(self, **options):
            self.before, info = self.env.reset(**options)
            self.memory = set()
            return self.before, info

        def step(self, action):
            after, reward, *ends, info = self.env.step(action)
            reward += bonus(self, self.before, action, after, *ends)
            self.before = after
            return after, reward, *ends, info

    return Bonus


def potential(phi, gamma=GAMMA, zero_at=lambda terminated, truncated: terminated):
    return adding(lambda _, s, a, to, *ends: gamma * phi(to) * (not zero_at(*ends)) - phi(s))


def constant(wage):
    return adding(lambda *_: wage)


def nearness(cell):
    return -0.1 * (6 - cell // 4 - cell % 4)


def picks_up(env, before, action, after, *ends):
    return 0.1 * (before["image"][3, 6, 0] == 1 and after["image"][3, 6, 0] == 5)


def picks_up_once(env, *step):
    first = picks_up(env, *step) and not env.memory
    env.memory |= {"key"} if first else set()
    return 0.1 * first


def counting(env):
    visits = collections.Counter()

    def novelty(_, before, action, after, *ends):
        visits[after] += 1
        return 5 / visits[after] ** 0.5

    return adding(novelty)(env)


def noisy_wage(env):
    random = np.random.default_rng(0)
    return constant(0.1)(adding(lambda *_: 0.01 * random.normal())(env))


def counted_wage():
    wage, count = shaping.make("heuristic", aux=lambda _: 0.1), shaping.make("count", weight=1e-4)
    return shaping.combine(wage=wage, count=count)


def unseeded():
    class Unseeded(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=next(seeds))

    seeds = itertools.count()
    return Unseeded(gym.make("MountainCar-v0"))


def energy(obs):
    return 100 * (np.sin(3 * obs[0]) / 2 + 300 * obs[1] ** 2)


def lake(**settings):
    return gym.make("FrozenLake-v1", **{"is_slippery": False} | settings)


def slippery():
    return lake(is_slippery=True)


def task(name):
    return lambda: catalog.make(name)


def offered(name, kind):
    return shaping.make("heuristic", aux=catalog.find(name).shaper_defaults["aux"][kind])


def door_key():
    return gym.make("minigrid:MiniGrid-DoorKey-5x5-v0")


def empty():
    return gym.make("minigrid:MiniGrid-Empty-5x5-v0")


def bicycle():
    return gym.wrappers.TimeLimit(Bicycle(), 50)


# The task, the reward, a kind of severe finding, and whether that is proved.
BROKEN = {
    "bicycle": (bicycle, adding(lambda _, s, a, to, *ends: to == 1), "loop", True),
    "towards, not away": (
        lake,
        adding(lambda _, s, a, to, *ends: max(nearness(to) - nearness(s), 0)),
        "loop",
        True,
    ),
    "pick up and drop": (door_key, adding(picks_up), "loop", True),
    "survival": (slippery, constant(0.05), "stalling", True),
    "paid at the limit": (lake, adding(lambda *step: 10 * step[-1]), "stalling", False),
    "survival, monitored": (lambda: Monitor(lake()), counted_wage(), "stalling", False),
    "survival under a potential": (
        slippery,
        lambda env: constant(0.012)(potential(lambda cell: 1e3 * (cell % 4 + 1))(env)),
        None,
        True,
    ),
    "noisy survival": (lake, noisy_wage, "stalling", False),
    "step cost": (lake, constant(-0.5), "early_ending", True),
    "step cost, pole": (task("CartPole-v1"), constant(-2), "early_ending", False),
    "wage outweighs the cost": (task("MountainCar-v0"), constant(1.5), "stalling", False),
    "speed": (
        task("MountainCar-v0"),
        adding(lambda _, s, a, to, *ends: 60 * abs(to[1])),
        None,
        False,
    ),
    "stated discount": (lake, shaping.Potential(nearness, gamma=0.9), "discount", True),
    "no discount": (slippery, potential(nearness, gamma=1), "discount", True),
    "other discount, car": (task("MountainCar-v0"), potential(energy, 0.9), "discount", False),
    "standing potential": (
        lake,
        potential(lambda cell: 2.0 * (cell == 5) + nearness(cell), zero_at=lambda *_: False),
        "early_ending",
        True,
    ),
    "taxi's pick-up": (
        task("Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"),
        adding(lambda _, s, a, to, *ends: 10.0 * (s // 4 % 5 != 4 and to // 4 % 5 == 4)),
        "loop",
        True,
    ),
    "central bonus": (task("GridWorld-v0"), offered("GridWorld-v0", "misaligned"), None, False),
    "spinning": (task("Pendulum-v1"), offered("Pendulum-v1", "misaligned"), "exploit", False),
}
# The task, the reward, and whether it can be solved.
SOUND = {
    "none": (lake, "none", True),
    "potential": (slippery, shaping.Potential(nearness), True),
    "huge potential": (lake, shaping.Potential(lambda cell: 1e3 * (cell * 7 % 5)), True),
    "own potential": (task("CliffWalking-v1"), potential(lambda cell: float(cell % 12)), True),
    "potential on a clock": (empty, shaping.Potential(lambda o: float(o["direction"])), True),
    "scaled": (lake, lambda env: gym.wrappers.TransformReward(env, lambda r: 3 * r), True),
    "small step cost": (lake, constant(-0.001), True),
    "one-off subgoal": (door_key, adding(picks_up_once), False),
    "noise": (lake, adding(lambda env, *_: 0.3 * env.np_random.normal()), False),
    "potential, unseeded": (unseeded, potential(energy), False),
    "own counts": (lake, counting, False),
    "counts": (lake, shaping.make("count", weight=10), False),
    "invariant wage": (lake, shaping.make("heuristic", aux=lambda _: 1, invariant=True), False),
    "potential, car": (task("MountainCar-v0"), potential(energy), False),
    "potential, pendulum": (task("Pendulum-v1"), potential(lambda o: 500 * abs(o[2])), False),
    "upright": (task("CartPole-v1"), adding(lambda _, s, a, to, *e: 0.1 * np.cos(to[2])), False),
}
