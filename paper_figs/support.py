"""Which agent can run which method, from what each method declares."""

from collections.abc import Iterator

from agents.sb3.settings import ALGORITHMS
from experiments.plots.tables import markdown
from shaping.core.contract import Shaper
from shaping.methods.exploration.airs import AIRS
from shaping.methods.instructions.instructed import Pretrained
from shaping.methods.learned.bilevel import BiLevel
from shaping.methods.learned.explors import ExploRS
from shaping.methods.learned.teacher import Designed
from shaping.registry import METHODS

AGENTS = ("ppo", *ALGORITHMS)
CONTINUOUS = ("sb3_sac", "sb3_td3")
NEEDING_OUR_PPO = (AIRS, BiLevel)
COUNTING_ACTIONS = (Pretrained, ExploRS, Designed)


def methods() -> Iterator[tuple[str, str | None, type[Shaper]]]:
    """Yield each name, its variant if it has some, and its class."""
    for name, entry in METHODS.items():
        variants = entry.items() if isinstance(entry, dict) else [(None, entry)]
        yield from ((name, variant, method) for variant, method in variants)


def runs_with(method: type[Shaper], agent: str) -> bool:
    if agent in CONTINUOUS and issubclass(method, COUNTING_ACTIONS):
        return False
    return agent == "ppo" or not issubclass(method, NEEDING_OUR_PPO)


def tables() -> dict[str, str]:
    rows = [
        [
            f"`{name}`" + f", `{variant}`" * bool(variant),
            *("yes" if runs_with(method, agent) else "no" for agent in AGENTS),
        ]
        for name, variant, method in methods()
    ]
    header = ["Method", *(f"`{agent}`" for agent in AGENTS)]
    return {"support": markdown(header, rows, len(header))}
