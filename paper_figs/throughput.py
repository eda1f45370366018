"""Training speeds against their baselines. Retrain it on an idle machine."""

import dataclasses
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from experiments.plots import style
from experiments.plots.tables import markdown
from experiments.speed import command as speed
from experiments.speed.suites import SUITES
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.utils.errors import choose

TURNS = {
    "minigrid": ["rounds=8", "seconds=1", "contenders=[compiled,first_visit,sb3,sb3_envpool]"],
    "bonuses": ["rounds=8", "seconds=1"],
    "language": ["rounds=8", "seconds=1"],
    "scaling": ["rounds=3", "seconds=1", "contenders=[envs_16,envs_160,envs_1600]"],
    "wrap": ["rounds=36", "seconds=1"],
    "atari": ["rounds=5", "seconds=1"],
    "lunar_lander": ["rounds=8", "seconds=1", "contenders=[ours,worker,sb3]"],
    "hopper": ["rounds=8", "seconds=1", "contenders=[ours,worker,envpool,sb3]"],
    "nethack": ["rounds=8", "seconds=2"],
}
DRAWN = {
    "minigrid": "MiniGrid, one core",
    "bonuses": "With a bonus",
    "nethack": "NetHack, two cores",
}
LABELS = {"compiled": "ours", "unshaped": "ours", "sb3": "SB3", "sb3_envpool": "SB3, envpool"}


@dataclasses.dataclass(frozen=True)
class Part:
    suites: tuple[str, ...] = tuple(TURNS)


def tables() -> dict[str, str]:
    return {f"throughput.{suite}": _table(suite) for suite in TURNS}


def _table(suite: str) -> str:
    turns = read_table(f"speed_{suite}")
    most, speeds = turns.groupby("contender").max(), speed.speeds(turns)
    ratios, rows = speed.ratios(turns, SUITES[suite]), []
    for name in filter(speeds.__contains__, SUITES[suite].entries):
        against = [
            f"{ratio:.3g} ({low:.3g}, {high:.3g}) of `{other}`"
            for (one, other), (ratio, low, high) in ratios.items()
            if one == name
        ]
        launches = (f"{s:.0f} s" for s in most.loc[name].filter(like="launch").dropna())
        costs = [f"{most['peak_mb'][name]:.0f} MB", ", ".join(launches)]
        rows.append([f"`{name}`", f"{speeds[name]:,.0f}", "; ".join(against), *costs])
    header = ["Contender", "Steps a second", "Ratio (quartiles)", "Peak memory", "First update"]
    return markdown(header, rows)


def draw() -> Figure:
    figure, panels = style.panels(1, 3, "Training speed: median and quartiles of n timed rounds")
    for axes, (suite, title) in zip(panels, DRAWN.items(), strict=True):
        turns = read_table(f"speed_{suite}")
        rounds = (turns["steps"] / turns["seconds"]).groupby(turns["contender"])
        entries = {k: v for k, v in SUITES[suite].entries.items() if k in rounds.groups}
        low, median, high = (rounds.quantile(q)[list(entries)] for q in (0.25, 0.5, 0.75))
        colours = [style.lines()[not entry.builder]["color"] for entry in entries.values()]
        labels = [_label(name) for name in entries]
        axes.barh(labels, median, xerr=[median - low, high - median], color=colours)
        axes.set(title=f"{title}\n(n = {turns['round'].max()})", xlabel="Steps a second")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(False, axis="y")
        axes.invert_yaxis()
    return figure


def _label(name: str) -> str:
    is_peer = name.startswith("rlexplore_")
    return LABELS.get(
        name, name.replace("rlexplore_", "RLeXplore ") if is_peer else f"ours, {name}"
    )


def retrain(folder: Path, part: Part) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for suite in [choose("suite", suite, TURNS) for suite in part.suites]:
        if not (path := folder / f"{suite}.csv").exists():
            measuring.command("speed", [f"suite={suite}", *TURNS[suite], f"out={path}"])
        # Ratios hold only within one run, so no stored row is kept.
        write_table(f"speed_{suite}", pd.read_csv(path))
