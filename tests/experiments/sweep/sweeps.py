"""A small sweep, and reading what it leaves."""

import pandas as pd

from experiments.sweep import trials as worker_side
from experiments.workers import worker

# A wage for each step: above 0.1 or so, never arriving pays more than arriving.
RUN = [
    "env=tests.toys:JaxCorridor",
    "shaping=tests.toys:Wage",
    "steps=2560",
    "seed=100",
    "eval_episodes=20",
    "agent.num_envs=8",
    "agent.rollout_steps=16",
    "agent.minibatch_size=64",
    "agent.hidden=[]",
    "agent.learning_rate=0.03",
]
SWEEP = [*RUN, "shaping.weight=interval(-1,3)"]


class InThisProcess:
    """A worker without a process, whose start would take most of a test's time."""

    train = staticmethod(worker.train)

    def __init__(self, *_):
        pass

    def call(self, function, *arguments):
        return function(*arguments)

    def close(self):
        worker_side.end()


def trials(path):
    return pd.read_csv(path / "trials.csv")


def assert_all_ended(path, count):
    table = trials(path)
    assert table["number"].tolist() == list(range(count))
    assert set(table["state"]) <= {"COMPLETE", "PRUNED"}
    assert table["params_shaping.weight"].is_unique
