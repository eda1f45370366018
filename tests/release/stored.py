"""Using a release's files. The writer records what these functions return, and tests compare it."""

import csv
import importlib
import inspect
import json
import pkgutil
import re
import shutil
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np

import shaping
from experiments.runs import load_policy
from tests.chat_server import texts_in

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
# Stored text holds these in the place of the folder and the server that it was written with.
FOLDER, SERVER = "/FOLDER", "http://127.0.0.1:PORT/v1"
TEXT = (".yaml", ".json", ".csv", ".md")
# Episodes in the hallway that arrive, and that run out of time. None shows a caption twice running.
LESSON = "1111" + "11011011" + "110111" + "10101010" + "101111"
TRIAL = "101111" + "11010110" + "1111" + "110111"
UPDATE_EVERY = 16
_MEASURED = ("steps_per_second", "memory_mb")


def expected(folder, part):
    return json.loads((folder / "expected" / f"{part}.json").read_bytes())


def copy(folder, names, to, url=SERVER):
    """Put stored files into ``to``, as they would be had they been written there."""
    for name in names:
        for file in filter(Path.is_file, [folder / name, *(folder / name).rglob("*")]):
            (target := to / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
            if file.suffix in TEXT:
                data = file.read_bytes().replace(FOLDER.encode(), to.as_posix().encode())
                target.write_bytes(data.replace(SERVER.encode(), url.encode()))


def command(line, url=SERVER):
    """Run a command, given as its name and its arguments, and return its exit status."""
    name, *arguments = (word.replace(SERVER, url) for word in line)
    return importlib.import_module(f"experiments.{name}").main(arguments)


def reply(prompt):
    """The script of the server that judges. It likes the garden."""
    liked = "garden" in "".join(texts_in(prompt)[:1] if "Report A" in prompt else texts_in(prompt))
    answers = "92" if "one digit" in prompt else "AB" if "Report A" in prompt else ("yes", "no")
    return answers[not liked]


def make(case, url=SERVER):
    """Return the environment and the shaper that a case describes."""

    def live(value):
        if isinstance(value, dict):
            return {key: live(item) for key, item in value.items()}
        if isinstance(value, str) and re.fullmatch(r"\w+:\w+", value):
            module, name = value.split(":")
            return getattr(importlib.import_module(module), name)
        return url if value == SERVER else value

    env = gym.make(case["env"], **case["arguments"])
    return env, shaping.make(case["method"], **live(case["settings"]))


def hallway():
    return gym.make("hallway:Hallway-v0")


def wrapped(case, url=SERVER):
    return shaping.wrap(*make(case, url), gamma=0.99, update_every=UPDATE_EVERY)


def play(env, actions):
    """Return the shaping that each of the actions earns."""
    paid, done = [], True
    for action in actions:
        if done:
            env.reset(seed=0)
        _, _, terminated, truncated, info = env.step(int(action))
        paid.append(sum(info["shaping"].values()))
        done = terminated or truncated
    return paid


def blank(case):
    """Return a bound method, and the outline of its state as a checkpoint holds it."""
    env, method = make(case)
    offers = frozenset({"rollouts", "critic", "gradients"})
    spec = shaping.Spec(env.observation_space, env.action_space, 2, 0.99, offers=offers)
    method = method.bind(spec)
    state = jax.eval_shape(lambda: method.init(jax.random.key(0), spec))
    return method, {"shaper": state.shared, "episodic": state.episodic}


def layout(method, state):
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="/"): f"{x.dtype}{list(x.shape)}"
        for path, x in jax.tree.leaves_with_path(state)
    }
    return {"kind": method.traits().stored_as, "arrays": dict(sorted(arrays.items()))}


def parameters(name):
    """Return the parameters of the function or the class with this dotted name."""
    found = pkgutil.resolve_name(name)
    is_error = isinstance(found, type) and issubclass(found, Exception)
    return {} if is_error else inspect.signature(found).parameters


def metrics(run):
    """Return the rows of each seed of a run, less what depends on the machine."""
    rows = []
    for path in sorted(Path(run).glob("**/metrics.csv")):
        with path.open(newline="", encoding="utf-8") as file:
            rows += csv.DictReader(file)
    return [{k: float(v) for k, v in row.items() if v and k not in _MEASURED} for row in rows]


def behaviour(path):
    """Return the actions of a stored policy in the hallway, and its critic's values."""
    policy, show = load_policy(path), hallway().unwrapped.show
    policy.reset(0)
    actions = [int(policy.act(show(step % 4))) for step in range(16)]
    return {"actions": actions, "values": [float(policy.value(show(cell))) for cell in range(4)]}


def replayed(continued=0):
    """Load a user's DQN, its buffer and its shaper; return its values, and sampled rewards."""
    import torch
    from stable_baselines3 import DQN

    from shaping.sb3 import recompute_in_replay

    env = scripted_vec_env()
    env.shaper.load("script/shaper.npz")
    model = DQN.load("script/model.zip", env)
    model.load_replay_buffer("script/buffer.pkl")
    recompute_in_replay(model)
    np.random.seed(0)
    rewards = model.replay_buffer.sample(16).rewards.ravel().tolist()
    values = model.q_net(torch.tensor([[0.0, -0.5], [0.75, 0.5]])).ravel().tolist()
    model.learn(continued, reset_num_timesteps=False)
    return {"rewards": rewards, "values": values, "stored": model.replay_buffer.size()}


def scripted_vec_env():
    from stable_baselines3.common.vec_env import DummyVecEnv

    envs = DummyVecEnv([hallway] * 2)
    shaper = shaping.make("count+hallway:Record", count={"weight": 1})
    return shaping.wrap(envs, shaper, update_every=UPDATE_EVERY)
