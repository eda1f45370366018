"""What a sweep searches, when the user gives no range. A setting's name decides its range."""

from collections.abc import Iterator, Mapping
from typing import Any

from shaping import registry


def log_interval(low: float, high: float) -> str:
    return f"tag(log,interval({low:.3g},{high:.3g}))"


# By this factor to either side of the default, for any method: the user's own too.
AROUND = {"weight": 30, "bonus": 30, "learning_rate": 5, "ridge": 10}
BETWEEN = {
    "half_life": log_interval(1e5, 1e8),
    "exponent": "interval(1,4)",
    "decay": "interval(0.1,1)",
    "exploration": log_interval(0.1, 10),
    "budget": "range(1,31)",
    "weight": log_interval(0.01, 1),  # where the method would derive it
}
OF_PPO = {"learning_rate": log_interval(2e-4, 3e-3), "entropy_weight": log_interval(1e-3, 0.1)}
OF_SB3 = {"learning_rate": log_interval(5e-5, 3e-3)}


def of(config: Mapping[str, Any]) -> dict[str, str]:
    """Return the ranges for a resolved config. The learner's are the same under every method."""
    method, agent = config["shaping"], config["agent"]
    members = registry.members(method["name"]) if not method["name"].startswith("run:") else {}
    found: dict[str, str] = {}
    for name, address in members.items():
        prefix, own = (f"{address}.", method[address]) if len(members) > 1 else ("", method)
        found |= {f"shaping.{prefix}{key}": text for key, text in _of_method(name, own)}
    learner = OF_PPO if agent["name"] == "ppo" else OF_SB3
    return found | {f"agent.{key}": text for key, text in learner.items()}


def _of_method(name: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if key in AROUND and isinstance(value, float) and value > 0:
            yield key, log_interval(value / AROUND[key], value * AROUND[key])
        elif key in BETWEEN and name in registry.METHODS:
            yield key, BETWEEN[key]
