"""Any space, any environment, and any kind of worker."""

import functools
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import shaping
from envs import catalog
from shaping.memory.hashing import digest
from shaping.nn.flattening import flattened
from shaping.utils.spaces import default_encoding, rows
from tests.toys import IMITATING, PRETRAINED, Script, every_method, raw, sampled, wrappable

OBSERVATIONS = {
    "scalar": spaces.Box(0, 1, (), np.float64),
    "rank 4": spaces.Box(-5, 5, (2, 1, 2, 3), np.int16),
    "channels first": spaces.Box(0, 255, (3, 9, 9), np.uint8),
    "channels last": spaces.Box(0, 255, (9, 9, 1), np.uint8),
    "discrete": spaces.Discrete(50, start=-3),
    "multi-discrete": spaces.MultiDiscrete([[9, 8], [7, 6]]),
    "multi-binary": spaces.MultiBinary([3, 3]),
    "nested": spaces.Dict(
        mission=spaces.Text(9),
        pixels=spaces.Box(0, 255, (8, 8), np.uint8),
        pair=spaces.Tuple([spaces.Box(0, 1, (2,), bool), spaces.Dict(a=spaces.Discrete(3))]),
    ),
}
ACTIONS = [
    spaces.Discrete(3, start=1),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(2),
    spaces.Box(-1, 1, (2, 2)),
]


class Noise(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


@pytest.mark.parametrize("kind", sampled(OBSERVATIONS, quick=["channels last", "nested"]))
def test_every_space_works_with_a_table_and_with_a_network(kind):
    space, actions = OBSERVATIONS[kind], ACTIONS[list(OBSERVATIONS).index(kind) % 4]
    space.seed(0)
    network = shaping.make("goal_distance", target=space.sample(), updates=1, batch_size=2)
    curiosity = raw("icm", hidden=(), dimension=4)
    shaper = shaping.combine(table=raw("count", capacity=64), network=network, icm=curiosity)
    base = gym.vector.SyncVectorEnv([lambda: Noise(space, actions)] * 2, autoreset_mode="SameStep")
    env = shaping.wrap(base, shaper, update_every=1)
    env.reset()
    for _ in range(2):
        streams = env.step(env.action_space.sample())[-1]["shaping"]
        assert (streams["table"] > 0).all()
        assert (streams["icm"] > 0).all()
        assert np.isfinite(streams["network"]).all()
    flat = flattened(default_encoding(space))
    assert rows(flat.encode([space.sample()]), 1)[0] in flat.space


# The others read info, or need demonstrations of the same task.
ANYWHERE = [name for name in wrappable() if name not in (*PRETRAINED, *IMITATING, "heron", "pldm")]


@pytest.mark.parametrize("name", sampled(ANYWHERE))
@pytest.mark.filterwarnings("ignore:.*WARN")
def test_gymnasiums_checker_passes(name):
    env = gym.make("MountainCar-v0")
    check_env(shaping.wrap(env, for_any_env(name, env)), skip_render_check=True)


def for_any_env(name, env):
    obs = env.reset(seed=0)[0]

    def texture(obs):
        return int(digest(obs)[0]) % 3

    judged = {"goal": "Kind", "caption": lambda obs: f"Kind {texture(obs)}."}
    settings = {
        "potential": {"phi": texture},
        "heuristic": {"aux": lambda step: texture(step.next_obs)},
        "selmo": {"hidden": (4,)},
        "goal_distance": {"target": obs, "updates": 1, "batch_size": 4},
        **dict.fromkeys(
            ["oni", "ellm", "direct_score", "episode_judge", "goal_similarity"], judged
        ),
        "motif": judged
        | {"corrections": {f"Kind {kind}.": True for kind in range(3)}, "goal": "1"},
        "progress_counts": {"state": texture},
        "card": {"state": lambda obs: 1 + texture(obs)},
    }
    return every_method(name, **settings.get(name, {}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "env_id",
    [
        "Acrobot-v1",
        "Blackjack-v1",
        "MiniGrid-DoorKey-5x5-v0",
        "BabyAI-GoToObj-v0",
        "NetHack",
        "ale_py:ALE/Pong-v5",
        "Hopper-v5",
    ],
)
def test_every_method_gives_finite_rewards_on_real_environments(env_id):
    with gym.wrappers.TimeLimit(catalog.make(env_id), 25) as base:
        members = {name: for_any_env(name, base) for name in ANYWHERE[1:]}
        if not isinstance(base.action_space, spaces.Discrete):
            with pytest.raises(shaping.ShapingError, match="Use Discrete actions"):
                shaping.wrap(base, members.pop("explors"))
        env = shaping.wrap(base, shaping.combine(**members), update_every=8)
        env.reset(seed=1)
        env.action_space.seed(0)
        paid = []
        for _ in range(40):
            *_, terminated, truncated, info = env.step(env.action_space.sample())
            paid.append([info["shaping"][name] for name in members])
            if terminated or truncated:
                env.reset()
        env.shaper.close()
    assert np.isfinite(paid).all()
    assert np.any(paid, axis=0).all()


REUSING = functools.partial(Script, ([1, 2, 4], "truncated"))
PHI = shaping.Potential(lambda obs: obs[0], gamma=1.0)


def test_reused_arrays_are_repaired_in_this_process():
    gymnasiums = shaping.wrap(gym.vector.SyncVectorEnv([REUSING], autoreset_mode="SameStep"), PHI)
    for env in gymnasiums, shaping.wrap(DummyVecEnv([REUSING]), PHI):
        env.reset()
        assert [env.step(np.zeros(1, int))[1].item() for _ in range(4)] == [1, 2, 1, 2]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_reused_arrays_are_repaired_in_workers():
    gymnasiums = gym.vector.AsyncVectorEnv([REUSING], autoreset_mode="SameStep")
    for base in gymnasiums, SubprocVecEnv([REUSING], "fork"):
        env = shaping.wrap(base, PHI)
        env.reset()
        paid = [env.step(np.zeros(1, int))[1].item() for _ in range(4)]
        env.close()
        assert paid == [1, 2, 1, 2]


def test_the_repair_leaves_set_attr_working():
    env = shaping.wrap(DummyVecEnv([REUSING]), "none")
    env.set_attr("reward", 5.0)
    env.reset()
    assert env.step(np.zeros(1, int))[1] == 5


def test_a_shaper_in_a_forked_worker_is_refused_and_never_hangs():
    code = """
import gymnasium as gym, jax.numpy as jnp, shaping
make = lambda: shaping.wrap(gym.make("CartPole-v1"), shaping.Potential(jnp.sum, gamma=1))
jnp.ones(2).sum()
gym.vector.AsyncVectorEnv([make], context="fork").reset()
"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300
    )
    assert "ShapingError: A shaper cannot run in a process that was forked" in result.stderr
