"""A run's settings and directory, and loading what it learned."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agents.interface import Policy
from experiments.runs import objects, run_config
from experiments.runs.sources import StoredRun
from shaping.core.frozen import Frozen


def load_policy(path: str | os.PathLike[str], env: Any = None) -> Policy:
    """Return a run's latest policy, or a snapshot's, with ``reset()`` and ``act(observation)``.

    It takes the raw observations of ``gymnasium.make(id)``, and samples its actions. If the run's
    environment was an object of another process, pass one with the same spaces as ``env``.
    """
    run = StoredRun.read(Path(path))
    if env is not None:
        run.config["env"]["name"] = objects.name_of_env(env)
    return run.policy()


def load_value(path: str | os.PathLike[str]) -> Callable[[Any], Any]:
    """Return a run's latest critic, frozen, as a function of one raw observation: a potential."""
    return StoredRun.read(Path(path)).value


def load_reward(path: str | os.PathLike[str]) -> Frozen:
    """Return the reward that a run has learned, or a snapshot's, as a shaper that never changes.

    Its ``gamma`` is the discount that was learned with it, or None, and its ``task_weight`` is that
    of the run. It is refused if a function that it calls has been edited since.
    """
    return run_config.unedited_reward(StoredRun.read(Path(path)))
