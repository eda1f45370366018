"""Reading run directories, for the tests of the commands."""

import csv
import json
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from experiments.run import main
from experiments.trainer import stopping

SMALL = [
    "agent.num_envs=4",
    "agent.rollout_steps=16",
    "agent.minibatch_size=32",
    "eval_episodes=20",
]


def rows(path):
    with (path / "metrics.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def without_timing(path):
    return [row | {"steps_per_second": "", "memory_mb": ""} for row in rows(path)]


def summary(path):
    return json.loads((path / "summary.json").read_text())


def contents(path):
    return {f: f.read_bytes() for f in path.rglob("*") if f.is_file() and f.name != ".lock"}


def assert_whole(path, steps, batch=64):
    expected = list(range(batch, steps + 1, batch))
    assert [int(row["step"]) for row in rows(path)] == expected
    assert all(None not in row and None not in row.values() for row in rows(path))
    events = EventAccumulator(str(path / "tensorboard"), {"scalars": 0}).Reload()
    assert [event.step for event in events.Scalars("ppo/entropy")] == expected


def interrupted(arguments, after):
    """Run a command, and press Ctrl-C during its update number ``after``."""
    interruptible, calls = stopping.StopSignals.interruptible, []

    def counting(stop):
        calls.append(1)
        if len(calls) == after:
            signal.raise_signal(signal.SIGINT)
        return interruptible(stop)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stopping.StopSignals, "interruptible", counting)
        assert main(arguments) == 130
