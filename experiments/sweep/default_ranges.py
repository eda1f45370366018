"""The ranges that a sweep searches when the user gives none."""

from collections.abc import Mapping
from typing import Any

from shaping import registry
from shaping.utils.settings import SweepRange, marks, members

# A setting with one of these names and no SweepRange varies by this factor around its default.
AROUND = {"weight": 30, "bonus": 30, "learning_rate": 5, "ridge": 10}
OF_PPO = {"learning_rate": (2e-4, 3e-3), "entropy_weight": (1e-3, 0.1)}
OF_SB3 = {"learning_rate": (5e-5, 3e-3)}


def of(config: Mapping[str, Any]) -> dict[str, str]:
    """Return the ranges for a resolved config. The agent's are the same under every method."""
    method, found = config["shaping"], {}
    addresses = {} if method["name"].startswith("run:") else registry.members(method["name"])
    for name, address in addresses.items():
        prefix, own = (f"{address}.", method[address]) if len(addresses) > 1 else ("", method)
        schema = registry.schema(name, own)
        for key, value in own.items():
            if text := _range(key, value, schema.get(key)):
                found[f"shaping.{prefix}{key}"] = text
    agent = OF_PPO if config["agent"]["name"] == "ppo" else OF_SB3
    return found | {f"agent.{key}": _log_interval(*ends) for key, ends in agent.items()}


def _range(key: str, value: Any, annotation: Any) -> str | None:
    for mark in marks(annotation):
        if isinstance(mark, SweepRange):
            if int in members(annotation):
                text = f"range({int(mark.low)},{int(mark.high) + 1})"
            else:
                text = f"interval({mark.low:g},{mark.high:g})"
            return f"tag(log,{text})" if mark.log else text
    if key in AROUND and isinstance(value, float) and value > 0:
        return _log_interval(value / AROUND[key], value * AROUND[key])
    return None


def _log_interval(low: float, high: float) -> str:
    return f"tag(log,interval({low:.3g},{high:.3g}))"
