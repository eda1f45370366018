"""The speed suites: which trainers are compared, and with which settings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """One contender.

    Attributes:
        arguments: Those of ``experiments.run``, on top of the suite's. Baselines read them too.
        builder: A baseline's function in this package.
        needs: The modules that it needs beyond the base install.
    """

    arguments: Mapping[str, Any] = {}
    builder: str | None = None
    needs: tuple[str, ...] = ()


class Suite(NamedTuple):
    """Contenders on common settings, the ratios to report, and the cores to use if not all."""

    arguments: Mapping[str, Any]
    entries: Mapping[str, Entry]
    ratios: Sequence[tuple[str, str]]
    cores: int | None = None


_SB3 = ("stable_baselines3",)
_ATARI = (*_SB3, "ale_py", "cv2")
_PEERED = ("rnd", "icm", "e3b", "ride")
_BONUS = {"shaping": "first_visit", "shaping.key": "count_key"}
_DOOR_KEY = {
    "env": "MiniGrid-DoorKey-8x8-v0",
    "env.encoding": "numbers",
    "agent.num_envs": 16,
    "agent.rollout_steps": 128,
    "agent.minibatch_size": 256,
    "agent.epochs": 4,
    "agent.hidden": [64, 64],
    "agent.normalize_observations": False,
}


def wide(envs: int) -> Entry:
    """Many environments, with the 8 minibatches of the others, and a table that fits an episode."""
    shape = {"agent.num_envs": envs, "agent.minibatch_size": 16 * envs}
    return Entry(_BONUS | shape | {"shaping.capacity": 1024})


def _on_the_host(env: str, package: str, **more: Entry) -> Suite:
    """Our PPO at its defaults and with a worker, and stable-baselines3's at the same settings."""
    entries = {
        "ours": Entry(needs=(package,)),
        "worker": Entry({"agent.workers": 1}, needs=(package,)),
        "sb3": Entry({}, "sb3_host:in_one_process", (*_SB3, package)),
        "sb3_subproc": Entry({}, "sb3_host:in_subprocesses", (*_SB3, package)),
    }
    ratios = [
        ("ours", "sb3"),
        ("worker", "sb3"),
        ("sb3_subproc", "sb3"),
        *((name, "sb3") for name in more),
    ]
    return Suite({"env": env}, entries | more, ratios)


SUITES = {
    "minigrid": Suite(
        _DOOR_KEY,
        {
            "compiled": Entry(),
            "first_visit": Entry(_BONUS),
            "host": Entry({"compiled": False}),
            "sb3": Entry({}, "sb3_minigrid:on_minigrid", _SB3),
            "sb3_envpool": Entry({}, "sb3_minigrid:on_envpool", (*_SB3, "envpool")),
        },
        [("compiled", "sb3"), ("compiled", "sb3_envpool"), ("first_visit", "compiled")],
        cores=1,
    ),
    "wrap": Suite(
        _DOOR_KEY,
        {
            "sb3": Entry({}, "sb3_minigrid:on_minigrid", _SB3),
            "potential": Entry({"shaping": "potential"}, "sb3_minigrid:on_minigrid", _SB3),
            "count": Entry({"shaping": "count"}, "sb3_minigrid:on_minigrid", _SB3),
            "compiled_envs": Entry({}, "sb3_minigrid:on_compiled", _SB3),
        },
        [("potential", "sb3"), ("count", "sb3"), ("compiled_envs", "sb3")],
        cores=1,
    ),
    "bonuses": Suite(
        _DOOR_KEY | {"shaping.hidden": [256], "shaping.dimension": 128},  # RLeXplore's networks
        {name: Entry({"shaping": name}) for name in _PEERED}
        | {
            f"rlexplore_{name}": Entry(
                {"shaping": name}, "sb3_rlexplore:on_minigrid", (*_SB3, "rllte")
            )
            for name in _PEERED
        },
        [(name, f"rlexplore_{name}") for name in _PEERED],
        cores=1,
    ),
    "atari": Suite(
        {"env": "ale_py:MontezumaRevengeNoFrameskip-v4", "agent.num_envs": 8},
        {
            "sb3": Entry({}, "sb3_host:on_atari", _ATARI),
            "rnd": Entry({"shaping": "rnd"}, "sb3_host:on_atari", _ATARI),
            "rlexplore_rnd": Entry(
                {"shaping": "rnd"}, "sb3_rlexplore:on_atari", (*_ATARI, "rllte")
            ),
        },
        [("rnd", "sb3"), ("rlexplore_rnd", "sb3")],
        cores=1,
    ),
    "lunar_lander": _on_the_host("LunarLander-v3", "Box2D"),
    "hopper": _on_the_host(
        "Hopper-v5",
        "mujoco",
        envpool=Entry(
            {"env": "envpool:make_gymnasium", "env.task_id": "Hopper-v5"}, needs=("envpool",)
        ),
    ),
    "scaling": Suite(
        _DOOR_KEY | _BONUS,
        {f"envs_{envs}": Entry({"agent.num_envs": envs}) for envs in (16, 160, 1600)}
        | {"seeds_8": Entry({"seeds": 8})},
        [("envs_160", "envs_16"), ("envs_1600", "envs_160"), ("seeds_8", "envs_16")],
        cores=1,
    ),
    "language": Suite(
        {"env": "BabyAI-PutNext"},
        {"unshaped": Entry(), "eager": Entry({"shaping": "eager"}, needs=("minari",))},
        [("eager", "unshaped")],
        cores=1,
    ),
    "gpu": Suite(_DOOR_KEY, {f"envs_{envs}": wide(envs) for envs in (1024, 4096, 16384)}, []),
    "nethack": Suite(
        {"env": "NetHack"},
        {
            "unshaped": Entry(needs=("nle",)),
            "oni": Entry({"shaping": "oni"}, needs=("nle", "transformers")),
            "sb3": Entry({}, "sb3_nethack:on_nethack", (*_SB3, "nle")),
        },
        [("unshaped", "sb3"), ("oni", "unshaped")],
    ),
}
