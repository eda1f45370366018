"""The benchmark's suites, in two sizes. Each method runs at its defaults."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shaping.methods.exploration.catalog import SCALES


class Task(NamedTuple):
    """A task, and how its results become scores: 0 at ``low``, and 1 at ``high``.

    Attributes:
        arguments: Those of ``experiments.run``, with spaces between them.
        solvable: Whether ``high`` is the best that can be done, and not just a reference.
        relative: Whether ``low`` and ``high`` are instead the worst and the best run's results.
    """

    arguments: str
    measure: str = "success_rate"
    low: float = 0.0
    high: float = 1.0
    solvable: bool = True
    relative: bool = False


class Suite(NamedTuple):
    """The first method is the baseline."""

    tasks: Mapping[str, Task]
    methods: Mapping[str, str]
    seeds: range


def of_the_user(envs: Sequence[str], methods: Sequence[str]) -> Suite:
    """Return a suite of tasks whose best possible return is unknown."""
    tasks = {env: Task(f"env={env}", "task_return", solvable=False, relative=True) for env in envs}
    return Suite(tasks, {name: f"shaping={name}" for name in methods or ("none", "auto")}, range(5))


def _unused(count: int) -> range:
    """Seeds that were not used to tune any default, and that no sweep uses by default."""
    return range(2001, 2001 + count)


def _plain(*names: str) -> dict[str, str]:
    return {name: f"shaping={name}" for name in ("none", *names)}


def _until_solved(env: str, steps: str) -> Task:
    return Task(f"env={env} steps={steps} stop_at_success=0.95 eval_episodes=50")


def _control(steps: str = "", episodes: int = 20) -> dict[str, Task]:
    """The low end is about random play's return."""
    ends = {"GridWorld": (-5, 99), "CartPole": (22, 500), "SparseMountainCar": (0, 1)}
    ends |= {"Pendulum": (-1200, -150), "ShortMountainCar": (0, 1), "SparseAcrobot": (0, 1)}
    tasks = {
        env: Task(f"env={env} eval_episodes={episodes} {steps}", "task_return", low, high)
        for env, (low, high) in (ends | {"WeakPendulum": (0, 50)}).items()
    }
    return tasks | {"WeakPendulum": tasks["WeakPendulum"]._replace(solvable=False)}


def _with_heuristic(heuristic: str) -> dict[str, str]:
    settings = {"heuristic": "aux", "potential": "phi", "barfi": "aux", "bipars": "aux"}
    return _plain() | {m: f"shaping={m} shaping.{key}={heuristic}" for m, key in settings.items()}


def _nethack(env: str, steps: str, high: float) -> Task:
    return Task(f"env={env} steps={steps} eval_episodes=100", "task_return", 0, high, False)


def _field(env: str, steps: str) -> Task:
    return Task(f"env={env} steps={steps} stop_at_success=0.9 eval_episodes=100")


_MADE, _ROBOTS = "envs.field_tasks", "gymnasium_robotics"
_ENDS_AT_GOAL = "env.continuing_task=false"
# No default was tuned on these. Their budgets were set before any bonus was run on them.
FIELD_HELD_OUT = {
    "PointMaze-Large": _field(f"{_MADE}:point_maze env.size=Large", "1e6"),
    "PointMaze-Large-Random": _field(f"{_ROBOTS}:PointMaze_Large-v3 {_ENDS_AT_GOAL}", "1e6"),
    "BlockedUnlockPickup": _field("MiniGrid-BlockedUnlockPickup-v0", "2e6"),
    "UnlockPickup-RGB": _field("MiniGrid-UnlockPickup-v0 env.encoding=pixels", "4e5"),
    "MiniHack-Corridor-R3": _field("MiniHack-Corridor-R3-v0", "1e6"),
}
FIELD = FIELD_HELD_OUT | {
    "MountainCarContinuous": _field(f"{_MADE}:with_success env.id=MountainCarContinuous-v0", "1e5"),
    "DeepSea-30": Task("env=gymnax/DeepSea-bsuite env.size=30 steps=1e6", "task_return", 0, 0.99),
    "Taxi": _field(f"{_MADE}:with_success env.id=Taxi-v3", "5e5"),
    "AdroitHandDoor": _field(f"{_ROBOTS}:AdroitHandDoorSparse-v1", "1e6"),
    "MultiRoom-N6-TV": _field(f"{_MADE}:minigrid_with_tv env.id=MiniGrid-MultiRoom-N6-v0", "6e5"),
    "MiniHack-MultiRoom-N4": _field("MiniHack-MultiRoom-N4-v0", "6e5"),
    "Freeway": _field(f"{_MADE}:atari env.game=Freeway", "1e5"),
}
_SPARSE = {
    "DoorKey-8x8": "DoorKey",
    "MultiRoom-N7-S4": "MultiRoom",
    "KeyCorridorS3R3": "KeyCorridor",
}
_HARD = {"KeyCorridorS4R3": "KeyCorridorS4", "ObstructedMaze-2Dlh": "ObstructedMaze"}
_LEVELS = ("GoToLocal", "PickupLoc", "PutNextLocalS5N3", "PutNextLocalS6N4", "PutNextLocal")
_HALF = "steps=1e7 agent.anneal=false stop_at_success=0.5"

SUITES = {
    "exploration": {
        "small": Suite(
            {name: _until_solved(env, "2e6") for name, env in _SPARSE.items()},
            _plain("count", "first_visit", "rnd", "noveld", "e3b"),
            seeds=range(1, 4),
        ),
        "full": Suite(
            {name: _until_solved(env, "2e7") for name, env in (_SPARSE | _HARD).items()},
            _plain("auto", *(bonus.name for bonus in SCALES), "airs"),
            seeds=_unused(10),
        ),
    },
    "field": {
        "small": Suite(FIELD, _plain("auto"), seeds=range(1, 4)),
        "full": Suite(FIELD, _plain("auto", *(bonus.name for bonus in SCALES)), seeds=_unused(10)),
    },
    "control": {
        "small": Suite(_control(), _with_heuristic("good"), seeds=range(1, 6)),
        "full": Suite(
            _control("steps=1e6", 100),
            _with_heuristic("good") | _plain("lirpg", "rnd"),
            seeds=_unused(20),
        ),
    },
    "misleading": {
        "small": Suite(_control(), _with_heuristic("misaligned"), seeds=range(1, 6)),
        "full": Suite(_control("steps=1e6", 100), _with_heuristic("misaligned"), seeds=_unused(20)),
    },
    "language": {
        "small": Suite(
            {"PutNextLocalS5N3": Task(f"env=BabyAI-PutNextLocalS5N3-v0 {_HALF}", high=0.5)},
            _plain("eager") | {"first_visit": "shaping=first_visit shaping.key=count_key"},
            seeds=range(1, 6),
        ),
        "full": Suite(
            {level: _until_solved(f"BabyAI-{level}-v0", "5e7") for level in _LEVELS},
            _plain("eager", "first_visit", "noveld")
            | {"goal_similarity": "shaping=goal_similarity shaping.variant=trajectory"},
            seeds=_unused(10),
        ),
    },
    "nethack": {
        "small": Suite(
            {"Score": _nethack("NetHack", "2e6", 100)}, _plain("oni"), seeds=range(1, 4)
        ),
        "full": Suite(
            {"Score": _nethack("NetHackScore", "1e8", 1000)}
            | {
                name: Task(f"env=NetHack{name} steps=1e8 eval_episodes=100")
                for name in ("StaircaseLvl3", "StaircaseLvl4", "Oracle")
            },
            _plain("oni", "ellm", "first_visit", "rnd"),
            seeds=_unused(5),
        ),
    },
}
