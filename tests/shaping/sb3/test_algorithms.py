"""Each algorithm learns from the bonus, and reports the task's return without it."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.noise import NormalActionNoise

import shaping
from shaping.core.features import number
from shaping.sb3 import ShapingCallback, recompute_in_replay

NET = {"policy_kwargs": {"net_arch": [16]}, "learning_rate": 1e-2}
PPO = NET | {"n_steps": 16, "batch_size": 64, "n_epochs": 3}
REPLAY = NET | {"learning_starts": 128, "batch_size": 64, "train_freq": 1}
LSTM = {"policy_kwargs": {"net_arch": [16], "lstm_hidden_size": 8}}
ALGORITHMS = {  # its class, whether its actions are continuous, its steps, and its settings
    "ppo": (sb3.PPO, False, 640, PPO),
    "a2c": (sb3.A2C, False, 1000, NET),
    "dqn": (sb3.DQN, False, 800, REPLAY | {"target_update_interval": 40}),
    "sac": (sb3.SAC, True, 800, REPLAY | {"tau": 0.2, "ent_coef": 0.01}),
    "td3": (sb3.TD3, True, 800, REPLAY | {"tau": 0.5, "learning_starts": 256}),
    "recurrent_ppo": (sb3_contrib.RecurrentPPO, False, 640, PPO | LSTM),
    "maskable_ppo": (sb3_contrib.MaskablePPO, False, 640, PPO),
}


class Patience(gym.Env):
    """One first action ends the episode. The other starts a walk that ends three steps later."""

    observation_space = gym.spaces.Box(0, 1, (6,))

    def __init__(self, patient, continuous):
        self.patient = patient
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return np.eye(6, dtype=np.float32)[0], {}

    def step(self, action):
        self.place = self.place + 1 if self.place or self.waits(action) else 5
        return np.eye(6, dtype=np.float32)[self.place], 0.0, self.place >= 4, False, {}

    def waits(self, action):
        return bool(np.ravel(action)[0] > 0) == self.patient

    def action_masks(self):
        return [True, True]


class Prize(shaping.Shaper):
    """Pays ``prizes`` for arriving at each place."""

    prizes: np.ndarray

    def features(self):
        return shaping.Feature(np.argmax, number)

    def score(self, state, transition, record):
        return self.prizes[transition.next_features.astype(int)]


def make_model(name, env):
    algorithm, _, _, settings = ALGORITHMS[name]
    noise = {"action_noise": NormalActionNoise([0], [0.7])} if name == "td3" else {}
    policy = "MlpLstmPolicy" if name == "recurrent_ppo" else "MlpPolicy"
    model = algorithm(policy, env, seed=0, **copy.deepcopy(settings) | noise)
    model.set_logger(Logger(None, []))
    return model


@pytest.mark.parametrize("patient", [False, True])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_it_waits_for_the_larger_bonus(name, patient):
    _, continuous, steps, _ = ALGORITHMS[name]
    envs = make_vec_env(lambda: Patience(patient, continuous), 4)
    model = make_model(name, shaping.wrap(envs, Prize(np.float32([0, 0, 0, 0, 1, 0.2]))))
    if name in ("dqn", "sac"):  # and TD3 keeps the plain buffer
        recompute_in_replay(model)
    model.learn(steps)
    env = Patience(patient, continuous)
    actions = [model.predict(env.reset()[0], deterministic=name == "dqn")[0] for _ in range(50)]
    assert np.mean([env.waits(action) for action in actions]) >= 0.9


class Recorder(KVWriter):
    def __init__(self):
        self.logged = {}

    def write(self, key_values, key_excluded, step=0):
        self.logged |= key_values


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_large_constant_bonus_moves_no_task_return(name, vectorized):
    def make():
        env = Patience(True, ALGORITHMS[name][1])
        env.waits = lambda action: True
        return gym.wrappers.TransformReward(env, lambda reward: 0.5)

    base = make_vec_env(make, 4) if vectorized else make()
    model = make_model(name, shaping.wrap(base, Prize(np.full(6, 100.0)), task_weight=2))
    model.set_logger(Logger(None, [recorder := Recorder()]))
    model.learn(20, ShapingCallback(), log_interval=1)
    logged = {key: recorder.logged[f"shaping/{key}"] for key in ("task_return", "shaped_return")}
    assert logged == {"task_return": 2, "shaped_return": 404}
    assert recorder.logged["shaping/stream/shaping"] == 400
    if vectorized:  # there, Monitor is inside the shaper
        assert recorder.logged["rollout/ep_rew_mean"] == 2
