"""Rewards from captions on reward-free NetHack, and one of them under two narrow goals."""

import dataclasses
import itertools
import re
from pathlib import Path

import filelock
from matplotlib.figure import Figure

from experiments.plots import style
from experiments.runs.directories import RunDirectory
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from paper_figs.oni_nethack import train_afresh
from shaping.judges.label_store import stored_labels
from shaping.utils.errors import choose
from shaping.utils.settings import Seed

FREE = ["env=NetHackRewardFree", "steps=1e6"]
VARIANTS = "retrieval", "classification", "ranking"
METHODS = {variant: [*FREE, "shaping=oni", f"shaping.variant={variant}"] for variant in VARIANTS}
METHODS |= {
    f"{variant}+first_visit": [*FREE, "shaping=oni+first_visit", f"shaping.oni.variant={variant}"]
    for variant in VARIANTS
}
METHODS |= {
    "motif": [*FREE, "shaping=motif", "shaping.quantile=0.5"],
    "ellm": [*FREE, "shaping=ellm"],
    "approve_all": [*FREE, "shaping=oni", f"shaping.judge={__name__}:approve_everything"],
}
GOALS = {
    goal.lower() + suffix: [f"env=NetHack{goal}Goal", "shaping=oni+first_visit", *more]
    for suffix, more in {"": [], "_without_penalty": ["shaping.oni.penalty=0"]}.items()
    for goal in ("Gold", "Combat")
}
# With no reward, the policy stays uniform however long it trains.
ARMS = METHODS | GOALS | {"none": [FREE[0], "steps=1e5", "shaping=none"]}
EVENTS = {
    "gold": re.compile(r"\$ - "),  # the hero's own pick-up
    "other_gold": re.compile(r"^(?!.*\$ - ).*gold piece"),  # such as the pet's, or a sighting
    "combat": re.compile(r"You (kill|destroy|hit|smite|kick the)\b"),
}
RECORDED = ["env=NetHackScore", "seed=100"]  # whose play Motif learns from


@dataclasses.dataclass(frozen=True)
class Part:
    arms: tuple[str, ...] = tuple(ARMS)
    seeds: tuple[Seed, ...] = (1, 2, 3)


def approve_everything(goal: str, caption: str) -> float:
    """A judge that turns ONI into a plain bonus for new messages."""
    return 1.0


def train(folder: Path, arm: str, seed: int) -> None:
    recorded = [f"shaping.captions={recording(folder)}"] if arm == "motif" else []
    train_afresh(folder / arm, [*ARMS[arm], *recorded, "eval_episodes=100"], seed)


def recording(folder: Path) -> Path:
    path = folder / "captions.csv"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{path}.claim"):
        if not path.exists():
            measuring.train(folder / "recorded", RECORDED)
            measuring.command("record", [f"run={folder / 'recorded'}", f"out={path}"])
    return path


def shares(run: Path) -> dict[str, float]:
    """The share of all the bonus in training that went to each kind of event."""
    service = RunDirectory(run).latest_checkpoint().document.get("shaper", {}).get("service")
    entries = [
        entry for store in stored_labels(service).values() for entry in store if entry.reward > 0
    ]
    total = sum(entry.reward for entry in entries)
    return {
        f"{event}_share": sum(e.reward for e in entries if pattern.search(e.caption)) / total
        for event, pattern in EVENTS.items()
        if total
    }


def tables() -> dict[str, str]:
    finals = read_table("caption_rewards_final")
    played = {"score": 1, "task_return": 1, "dungeon_level": 2, "gold": 1, "kills": 1}
    costs = {"labels": 0, "positive_labels": 0, "decisive_pairs": 0}
    events = {"gold_share": 2, "other_gold_share": 2, "combat_share": 2, "gold": 1, "kills": 1}
    parts = {"play": (METHODS, played), "costs": (METHODS, costs), "goals": (GOALS, events)}
    return {
        f"caption_rewards.{name}": measuring.by_seeds(
            "Reward", {arm: finals[finals["arm"] == arm] for arm in [*arms, "none"]}, digits
        )
        for name, (arms, digits) in parts.items()
        if finals["arm"].isin(list(arms)).any()
    }


def draw() -> Figure:
    curves = read_table("caption_rewards_curves")
    figure, (axes,) = style.panels(1, 1)
    style.curves(axes, measuring.split(curves, "arm", {m: m for m in METHODS}), "score", first=1)
    axes.set(title="Reward-free NetHack", ylabel="Game score")
    return style.legend(figure, axes, columns=2)


def retrain(folder: Path, part: Part) -> None:
    """Speeds and label counts depend on the machine's load, so keep that level."""
    arms = [choose("arm", arm, ARMS) for arm in part.arms]
    for seed, arm in itertools.product(part.seeds, arms):
        train(folder, arm, seed)
    curves, finals = [], []
    for run in measuring.finished(folder, "arm"):
        curves += run.curve("score", points=20) if run.names["arm"] in METHODS else []
        row = run.row("steps", "steps_per_second", "task_return", "labels", "positive_labels")
        row |= run.row("pairs", "decisive_pairs") | run.summary["eval_statistics"]
        finals.append(row | shares(run.path))
    write_table("caption_rewards_curves", curves, ["arm", "seed"])
    write_table("caption_rewards_final", finals, ["arm", "seed"])
