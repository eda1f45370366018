"""Score a file of captions, to check a goal before training on it.

  python -m experiments.judge env=NetHack captions=labelled.csv goal="Eat food." out=judged

captions=FILE   a CSV file with a caption column, and optionally a label column of 1 and 0
goal=TEXT       the goal sentence, or file:PATH; by default that of env=
env=NAME        the task whose goal to use
judge=NAME      a Hugging Face model, a folder, or module:function
out=DIR         for scores.csv and summary.json, by default a new folder under runs/
"""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats

from experiments import caption_files, run_config, runs
from experiments.command_line import run_command, with_functions
from experiments.training import progress_bar
from shaping.errors import ShapingError
from shaping.llm import captions
from shaping.llm.annotator import BATCH
from shaping.llm.judges import HELPFUL, Judge, ask, start_judge
from shaping.llm.local_model import DEFAULT_MODEL
from shaping.llm.oni import Goal
from shaping.settings import build

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Settings:
    captions: Path = dataclasses.field(metadata={"help": "a CSV file with a caption column"})
    goal: Goal | None = None
    env: str | None = None
    judge: str | Callable[[str, str], float] = DEFAULT_MODEL
    out: Path | None = None


def main(argv: list[str] | None = None) -> int:
    return run_command(judge_file, __doc__, sys.argv[1:] if argv is None else argv)


def judge_file(arguments: dict[str, Any]) -> int:
    judge_name = arguments.get("judge", DEFAULT_MODEL)
    settings = build(Settings, arguments | with_functions({"judge": judge_name}))
    goal = _goal(settings)
    rows = caption_files.read(settings.captions.expanduser())
    out = (settings.out or runs.fresh_path("runs", "judge")).expanduser()
    runs.require_unused(out)

    texts = [captions.clean(row.caption) for row in rows]
    with contextlib.closing(start_judge(settings.judge)) as judge:
        by_text, speed = _score(judge, goal, list(dict.fromkeys(filter(None, texts))))
    scores = [by_text.get(text, 0.0) for text in texts]
    labelled = [(s, row) for s, row in zip(scores, rows, strict=True) if row.label is not None]
    summary = {
        "format": FORMAT,
        "goal": goal,
        "read_as": getattr(judge, "actions", None),
        "judge": judge_name,
        "captions": len(rows),
        "helpful": sum(score > HELPFUL for score in scores),
        "labelled": len(labelled),
        **agreement([score for score, _ in labelled], [bool(row.label) for _, row in labelled]),
        **speed,
    }
    out.mkdir(parents=True, exist_ok=True)
    sheet = [
        (row.caption, None if row.label is None else int(row.label), score, int(score > HELPFUL))
        for row, score in zip(rows, scores, strict=True)
    ]
    caption_files.write(out / "scores.csv", ["caption", "label", "score", "helpful"], sheet)
    runs.write_json(out / "summary.json", summary)
    print(_report(summary, rows, scores), f"Results are in {out}", sep="\n")
    return 0


def agreement(scores: Sequence[float], labels: Sequence[bool]) -> dict[str, float | None]:
    """Compare scores with labels. Both measures need labels of both kinds."""
    positive, negative = np.compress(labels, scores), np.compress(np.logical_not(labels), scores)
    if not len(positive) or not len(negative):
        return {"auc": None, "balanced_accuracy": None}
    wins = scipy.stats.mannwhitneyu(positive, negative, method="asymptotic").statistic
    recalls = np.mean(positive > HELPFUL), np.mean(negative <= HELPFUL)
    return {
        "auc": float(wins / (len(positive) * len(negative))),
        "balanced_accuracy": float(np.mean(recalls)),
    }


def _goal(settings: Settings) -> str:
    offers = {}
    if settings.env:
        task, _ = run_config.resolve_task(run_config.compose({"env": settings.env})["env"])
        offers = dict(task.offers)
    goal = settings.goal or offers.get("goal")
    if not goal:
        raise ShapingError('Set goal="a sentence", or env to a task that has one, such as NetHack.')
    return goal


def _score(
    judge: Judge, goal: str, texts: Sequence[str]
) -> tuple[dict[str, float], dict[str, float | None]]:
    """Ask the judge itself, in training's batches: the label cache would hide its speed."""
    scores: dict[str, float] = {}
    start = time.perf_counter()
    with progress_bar("judge", len(texts), "caption") as bar:
        for first in range(0, len(texts), BATCH):
            scores |= ask(judge, goal, texts[first : first + BATCH])
            bar.update(len(scores) - bar.n)
    return scores, {
        "captions_per_second": len(texts) / (time.perf_counter() - start),
        "captions_per_cpu_second": len(texts) / judge.cpu_seconds if judge.cpu_seconds else None,
    }


def _report(
    summary: dict[str, Any], rows: Sequence[caption_files.Row], scores: Sequence[float]
) -> str:
    lines = [
        f"Goal: {summary['goal']}",
        *(f"  read as: {action}" for action in summary["read_as"] or []),
        f"{summary['helpful']} of {summary['captions']} captions are helpful, "
        f"judged at {summary['captions_per_second']:.1f} a second.",
    ]
    if summary["auc"] is not None:
        lines.append(
            f"Against {summary['labelled']} labels: balanced accuracy "
            f"{summary['balanced_accuracy']:.3f}, AUC {summary['auc']:.3f}."
        )
    ranked = sorted(zip(scores, rows, strict=True), key=lambda pair: -pair[0])
    for title, chosen in {
        "Highest scores": ranked,
        "Helpful, but labelled 0": [(s, r) for s, r in ranked if s > HELPFUL and r.label is False],
        "Not helpful, but labelled 1": [
            (s, r) for s, r in ranked[::-1] if s <= HELPFUL and r.label
        ],
    }.items():
        if chosen:
            lines += [f"{title}:", *(f"  {s:.2f}  {row.caption[:90]!r}" for s, row in chosen[:5])]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
