"""The ranges that a sweep searches when the user gives none."""

from collections.abc import Iterator, Mapping
from typing import Any

from shaping import registry
from shaping.utils.settings import SweepRange, marks, members

# A setting with one of these names and no SweepRange varies by this factor around its default.
AROUND = {"weight": 30, "bonus": 30, "learning_rate": 5, "ridge": 10}
OF_PPO = {"learning_rate": (2e-4, 3e-3), "entropy_weight": (1e-3, 0.1)}
OF_SB3 = {"learning_rate": (5e-5, 3e-3)}


def of(config: Mapping[str, Any]) -> dict[str, str]:
    """Return the ranges for a resolved config. The agent's are the same under every method."""
    method = config["shaping"]
    schema = {} if method["name"].startswith("run:") else registry.schema(method["name"], method)
    found = dict(_of_terms("shaping", method, schema))
    agent = OF_PPO if config["agent"]["name"] == "ppo" else OF_SB3
    return found | {f"agent.{key}": _log_interval(*ends) for key, ends in agent.items()}


def _of_terms(prefix: str, settings: Mapping[str, Any], schema: Any) -> Iterator[tuple[str, str]]:
    """Yield the ranges of a method, or of each term of a sum. Guards and arms keep their values."""
    for key, value in settings.items():
        is_left_out = key in settings.get("without", ()) or "arms" in settings
        if isinstance(value, dict) and isinstance(schema.get(key), dict) and not is_left_out:
            yield from _of_terms(f"{prefix}.{key}", value, schema[key])
        elif text := _range(key, value, schema.get(key)):
            yield f"{prefix}.{key}", text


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
    if key == "weight" and isinstance(value, float) and value < 0:
        return f"interval({3 * value:.3g},0)"
    return None


def _log_interval(low: float, high: float) -> str:
    return f"tag(log,interval({low:.3g},{high:.3g}))"
