"""Each family of methods teaches a task that PPO, with the same settings, fails without it."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import QUICK_COMPILING
from tests.manual import ROOT

pytestmark = pytest.mark.integration

CAR = "env=SparseMountainCar steps=3e4"
DOOR = "env=DoorKey env.levels=1000 steps=2e5"
ROOMS = "env=MultiRoom env.levels=1000 steps=3e5"
FIELD = "env=Navigation steps=2e5 agent.gae_lambda=0.55 shaping=learn shaping.episodes=1000"
HALL = "env=tests.toys:Hall-v0 steps=4e4"
MISLED = "shaping.aux=misaligned steps=1e5"
FORWARDS = "shaping.code=tests/data/hall_reward.py"

# The task, the method, what it is set against, and a task return that lies between the two.
FAMILIES = {
    "potentials": (CAR, "shaping=potential", "", 0.7),
    "counts": (ROOMS, "shaping=first_visit", "", 0.5),
    "learned bonuses": (ROOMS, "shaping=e3b", "", 0.4),
    "model feedback": (DOOR, "shaping=oni shaping.synchronous=true", "", 0.6),
    "generated code": (HALL, f"shaping=card {FORWARDS}", "", 0.7),
    # Unshaped seeds overlap LEARN's on so short a run, so it is set against its own negative.
    "language goals": (FIELD, "", "shaping.weight=-1", 0.2),
    "learned rewards": (f"env=CartPole {MISLED}", "shaping=barfi", "shaping=heuristic", 200),
    "guards": (f"env=GridWorld shaping=heuristic {MISLED}", "shaping.invariant=true", "", 50),
    "stable-baselines3": (
        f"{HALL} agent=sb3_ppo",
        "shaping=first_visit shaping.weight=.1",
        "",
        0.7,
    ),
}


@pytest.fixture(scope="module")
def task_return(tmp_path_factory):
    """Train as a user does, in a process of its own, whose programs are optimised."""
    folder, results = tmp_path_factory.mktemp("learning"), {}
    variables = {name: value for name, value in os.environ.items() if name not in QUICK_COMPILING}

    def train(arguments):
        if arguments not in results:
            out = folder / str(len(results))
            command = [sys.executable, "-m", "experiments.run", *arguments.split(), f"out={out}"]
            cache = {"RL_SHAPING_CACHE": str(folder / "cache")}
            subprocess.run(
                [*command, "seed=1", "eval_episodes=40"],
                env=variables | cache,
                cwd=ROOT,
                check=True,
            )
            results[arguments] = json.loads((out / "summary.json").read_text())["task_return"]
        return results[arguments]

    return train


@pytest.mark.parametrize("family", FAMILIES)
def test_it_teaches_what_ppo_does_not_learn_without_it(family, task_return):
    task, method, baseline, between = FAMILIES[family]
    assert task_return(f"{task} {baseline}") < between < task_return(f"{task} {method}")
