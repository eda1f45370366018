"""The episode judge on the Ultimatum and matrix games: its own accuracy, and its agents'."""

import contextlib
import dataclasses
import itertools
import statistics
from pathlib import Path
from typing import Any, cast

from envs.classic_tasks.games import OBJECTIVES, PAYOFFS, USERS, Game, Matrix, Ultimatum
from experiments.runs import load_policy
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping import registry
from shaping.judges.chat import Usage
from shaping.judges.judge import ask_all
from shaping.methods.llm_feedback.judged import Judged
from shaping.utils.settings import build

# By row of the table, and then by name.
GAMES: dict[str, dict[str, Game]] = {
    f"{user}, {told}": {"ultimatum": build(Ultimatum, {"user": user, "examples": examples})}
    for (told, examples), user in itertools.product({"described": 0, "shown": 10}.items(), USERS)
}
GAMES |= {
    objective: {game: build(Matrix, {"game": game, "objective": objective}) for game in PAYOFFS}
    for objective in OBJECTIVES
}
KEY = ["objective", "game", "seed"]


def label_accuracy(game: Game, settings: dict[str, Any]) -> dict[str, float]:
    """Judge every move of every case. ``majority`` is what the better constant verdict scores."""
    method = cast(Judged, registry.resolve("episode_judge", settings, game.shaper_defaults())[0])
    accounts, wanted = zip(*game.outcomes(), strict=True)
    judge, labels = method.start_cached_judge(Usage())
    with contextlib.closing(judge):
        scores = ask_all(judge, method.brief, list(dict.fromkeys(accounts)), labels)
    approved = [scores[account] > method.helpful_above for account in accounts]
    return {
        "label_accuracy": statistics.fmean(a == w for a, w in zip(approved, wanted, strict=True)),
        "majority": max(statistics.fmean(wanted), 1 - statistics.fmean(wanted)),
        "approved": statistics.fmean(approved),
        "chance": statistics.fmean(wanted),
    }


def held_out_accuracy(game: Ultimatum, run: Path) -> float:
    """Play each held-out proposal once."""
    other, policy = dataclasses.replace(game, held_out=True), load_policy(run)
    return statistics.fmean(
        other.outcome(case, policy.act(other.observe(case)))[1] for case in other.cases()
    )


def collect(folder: Path) -> None:
    rows, labels = [], dict[Game, dict[str, float]]()
    for path, run, summary in measuring.finished(folder, "objective", "game"):
        game = GAMES[run["objective"]][run["game"]]
        labels[game] = labels.get(game) or label_accuracy(game, {"cache": folder / "labels.db"})
        held_out = held_out_accuracy(game, path) if isinstance(game, Ultimatum) else None
        agent = {"agent_accuracy": summary["task_return"], "on_new_proposals": held_out}
        rows.append(run | labels[game] | agent)
    write_table("judged_games", rows, KEY)


def tables() -> dict[str, str]:
    results = read_table("judged_games").drop(columns="game")
    means = results.groupby(["objective", "seed"]).mean().reset_index()  # over a row's games
    measures = ["label_accuracy", "majority", "approved", "agent_accuracy", "on_new_proposals"]
    rows = {objective: means[means["objective"] == objective] for objective in GAMES}
    digits = dict.fromkeys([*measures, "chance"], 2)
    return {"judged_games": measuring.by_seeds("Objective", rows, digits)}


def retrain(folder: Path) -> None:
    for objective, games in GAMES.items():
        for name, game in games.items():
            run = [f"env.{key}={value}" for key, value in vars(game).items()]
            run += ["env=Ultimatum" if isinstance(game, Ultimatum) else "env=MatrixGame"]
            run += ["shaping=episode_judge", f"shaping.cache={folder / 'labels.db'}"]
            measuring.train(folder / objective / name, [*run, "seed=1", "seeds=3"])
    collect(folder)
