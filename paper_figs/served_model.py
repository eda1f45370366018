"""Each method that asks a chat model, against the one that experiments.serve starts."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, cast, get_args

from envs.classic_tasks.games import USERS, Ultimatum
from experiments import design
from experiments.plots.tables import markdown
from experiments.serve.command import DEFAULT_MODEL
from paper_figs import grid_rewards, judge_accuracy, judged_games, measuring
from paper_figs.data_files import read_table, write_table
from shaping import registry
from shaping.judges.chat import Usage
from shaping.judges.judge import ask_all
from shaping.methods.llm_feedback.judged import Judged

Method = Literal["captions", "episodes", "oni", "progress_counts", "card"]
Rows = Iterator[dict[str, Any]]

# On a CPU a verdict takes seconds, and a function minutes. So each trial is small.
GOALS = range(0, 30, 4)  # of the unseen captions
PROPOSALS = 6
CANDIDATES, ATTEMPTS = {"progress_counts": 2, "card": 1}, 3
DESIGN = ["env=KeyCorridor", "steps=1e6", "eval_episodes=50", "seed=1", "server.max_tokens=1000"]
KEY = ["method", "case"]


@dataclasses.dataclass(frozen=True)
class Part:
    methods: tuple[Method, ...] = get_args(Method)
    url: str = "http://127.0.0.1:8080/v1"


def captions(folder: Path, server: dict[str, Any]) -> Rows:
    for number, (goal, own) in enumerate(judge_accuracy.unseen_goals()):
        if number in GOALS:
            settings = {"goal": goal, "server": server, "cache": folder / "labels.db"}
            method = cast(Judged, registry.resolve("oni", settings, {})[0])
            judge, labels = method.start_cached_judge(Usage())
            with contextlib.closing(judge):
                scores = ask_all(judge, goal, own["caption"].tolist(), labels)
            for row, caption in own["caption"].items():
                yield {"case": row, "score": round(scores.get(caption, 0.0), 3)}


def episodes(folder: Path, server: dict[str, Any]) -> Rows:
    for number, user in enumerate(USERS):
        game = Ultimatum(cast(Any, user), PROPOSALS)
        settings = {"cache": folder / "labels.db", "server": server}
        yield {"case": number} | judged_games.label_accuracy(game, settings)


def oni(folder: Path, server: dict[str, Any]) -> Rows:
    common, _, own = grid_rewards.TASKS["DoorKey-8x8"]
    judge = [f"shaping.server.{key}={value}" for key, value in server.items()]
    judge += ["shaping=oni", *own, f"shaping.cache={folder / 'labels.db'}"]
    measuring.train(folder / "oni", [*common, "seed=1", "eval_episodes=50", *judge])
    for run in measuring.finished(folder / "oni"):
        yield {"case": run.names["seed"]} | run.row("success_rate", "labels", "positive_labels")


def designed(folder: Path, server: dict[str, Any], method: str) -> Rows:
    """A design that stops for want of usable code is a result too."""
    out, asked = folder / method, [f"server.{key}={value}" for key, value in server.items()]
    sizes = [f"candidates={CANDIDATES[method]}", f"attempts={ATTEMPTS}"]
    design.main([*DESIGN, *sizes, f"shaping={method}", *asked, f"out={out}"])
    yield outcome(out)


def outcome(out: Path) -> dict[str, Any]:
    candidates = json.loads((out / "design.json").read_text())["candidates"]
    row = {"case": 0, "usable": len(candidates), "rejected": len(list(out.glob("rejected-*.txt")))}
    rates = [own["success_rate"] for own in candidates if "success_rate" in own]
    return row | {"success_rate": max(rates, default=None)}


def tables() -> dict[str, str]:
    results = {
        name: rows.set_index("case") for name, rows in read_table("served_model").groupby("method")
    }
    embedded = read_table("judge_accuracy").set_index("row").loc[results["captions"].index]
    judges = {"Embedded": embedded, "Served": embedded.assign(score=results["captions"]["score"])}
    users = [
        [user, *(f"{row[name]:.2f}" for name in ("label_accuracy", "approved"))]
        for user, (_, row) in zip(USERS, results["episodes"].iterrows(), strict=True)
    ]
    digits = {"success_rate": 2, "labels": 0, "positive_labels": 0}
    designs = [
        [f"`{name}`", f"{row.usable:.0f}", f"{row.rejected:.0f}", f"{row.success_rate:.2f}"]
        for name in ("progress_counts", "card")
        for row in results[name].itertuples()
    ]
    header = ["Design loop", "Usable replies", "Rejected replies", "Success rate of the best"]
    return {
        "served_model.captions": judge_accuracy.table("Judge", judges),
        "served_model.episodes": markdown(["Objective", "Label accuracy", "Approved"], users),
        "served_model.oni": measuring.by_seeds("DoorKey-8x8", {"`oni`": results["oni"]}, digits),
        "served_model.designs": markdown(
            header, [[c.replace("nan", "not trained") for c in r] for r in designs]
        ),
    }


def retrain(folder: Path, part: Part) -> None:
    server = {"url": part.url, "model": DEFAULT_MODEL, "timeout": 1800, "concurrency": 1}
    judges = {"captions": captions, "episodes": episodes, "oni": oni}
    folder.mkdir(parents=True, exist_ok=True)
    for name in part.methods:
        rows = judges[name](folder, server) if name in judges else designed(folder, server, name)
        write_table("served_model", [{"method": name} | row for row in rows], KEY)
