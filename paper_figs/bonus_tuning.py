"""The trials that chose each bonus's default weight, normalisation and decay."""

import collections
import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.cli import jax_setup
from experiments.plots.tables import markdown
from experiments.runs import run_config
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping.methods.exploration.catalog import SCALES
from shaping.utils.errors import choose

METHODS = tuple(bonus.name for bonus in SCALES)
BUDGETS = {"DoorKey": 250_000, "MultiRoom": 250_000, "KeyCorridor": 500_000}
KEYED = ("count", "episodic_count", "first_visit", "ride", "noveld")  # tuned with "count_key"
# The rest have MultiRoom as their second task: so short a KeyCorridor trial shows too little.
QUICK = (*KEYED, "etd")
SCHEDULE = 2_000_000  # the steps over which the learning rate would fall to zero
FIRST_SEED = 100
WEIGHTS = (0.002, 0.006, 0.02)
HALF_LIFE, NEVER = 5e5, 1e15  # a number for "never", so that one program serves both
DECAY_MARGIN = 0.05
COUNTS = ("count", "episodic_count", "first_visit", "simhash")


@dataclasses.dataclass(frozen=True)
class Part:
    methods: tuple[str, ...] = METHODS


def scales(method: str) -> Iterator[dict[str, Any]]:
    """Yield a method's twelve trials."""
    for center, weight, half_life in itertools.product((False, True), WEIGHTS, (NEVER, HALF_LIFE)):
        normalize = "none" if method in COUNTS else "bonus"
        if method == "rnd" and not center:  # its paper's, whose divisor is far larger
            normalize, weight = "return", round(10 * weight, 6)
        yield {"normalize": normalize, "center": center, "weight": weight, "half_life": half_life}


def trial(task: str, method: str, scale: dict[str, Any], seed: int) -> float:
    """Return the mean, over the budget, of the success of the last 100 training episodes.

    Training stops once that is 0.95, and the rest counts as 1.
    """
    arguments = {"env": task, "shaping": method} | {f"shaping.{k}": v for k, v in scale.items()}
    arguments |= {"shaping.key": "count_key"} if method in KEYED else {}
    config = run_config.resolve(run_config.compose(arguments))
    recent: collections.deque[float] = collections.deque(maxlen=100)
    shortfall, rollouts = 0.0, BUDGETS[task] // config.agent_settings.batch_size
    with contextlib.closing(config.start_agent([seed])) as agent:
        for _ in range(rollouts):
            (row,) = agent.iterate(SCHEDULE)
            recent.extend([row.get("episode/success", 0.0)] * row["episodes"])
            shortfall += 1 - sum(recent) / 100
            if sum(recent) >= 95:
                break
    return 1 - shortfall / rollouts


def choice(trials: pd.DataFrame) -> dict[str, Any]:
    """Return the best scale of one method's trials.

    The normalisation and the weight are those with the best mean over both tasks and both decays,
    and of equals the lightest. Long runs outlast a decay, so it must win by a margin, both there
    and over all trials.
    """
    means = trials.groupby(["weight", "center", "normalize"])["score"].mean().round(2)
    weight, center, normalize = means.idxmax()
    chosen = trials[(trials["weight"] == weight) & (trials["center"] == center)]
    by_decay = [part.groupby("half_life")["score"].mean() for part in (trials, chosen)]
    wins = all(means[HALF_LIFE] > means[NEVER] + DECAY_MARGIN for means in by_decay)
    half_life = HALF_LIFE if wins else None
    return {"weight": weight, "center": center, "normalize": normalize, "half_life": half_life}


def tables() -> dict[str, str]:
    trials, rows = read_table("bonus_tuning"), []
    for method in METHODS:
        own = trials[trials["method"] == method]
        best = choice(own)
        chosen = own[(own["weight"] == best["weight"]) & (own["center"] == best["center"])]
        scale = [best["normalize"], str(best["center"]).lower(), f"{best['weight']:g}"]
        decay = f"{best['half_life']:,.0f}" if best["half_life"] else "none"
        scores = [f"{chosen['score'].mean():.2f}", f"{own['score'].mean():.2f}"]
        rows.append([f"`{method}`", *scale, decay, *scores])
    header = ["Method", "`normalize`", "`center`", "`weight`", "`half_life`"]
    header += ["Its score", "Mean of all trials"]
    return {"bonus_tuning": markdown(header, rows, labels=3)}


def retrain(folder: Path, part: Part) -> None:
    jax_setup.configure()
    warnings.filterwarnings("ignore", "The bonus")  # some trials are meant to be too heavy
    for method, task in itertools.product(part.methods, BUDGETS):
        if task == ("MultiRoom" if method in QUICK else "KeyCorridor"):
            continue
        path = folder / f"{choose('method', method, METHODS)}-{task}.csv"
        with measuring.claim(path) as ours:
            if ours and not path.exists():
                rows = [
                    {"method": method, "task": task, "seed": seed, **scale}
                    | {"score": trial(task, method, scale, seed)}
                    for seed, scale in enumerate(scales(method), FIRST_SEED)
                ]
                pd.DataFrame(rows).to_csv(path, index=False)
                print(method, task, *(f"{row['score']:.2f}" for row in rows), flush=True)
    trials = pd.concat(map(pd.read_csv, folder.glob("*.csv")))
    write_table("bonus_tuning", trials, key=["method", "task", "seed"])
