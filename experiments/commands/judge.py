"""What ``experiments.judge`` does."""

import contextlib
import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import scipy.stats

from experiments.cli.command_line import nest, split
from experiments.runs import directories, run_config
from experiments.trainer import summaries
from shaping import registry
from shaping.judges import caption_files
from shaping.judges.chat import Usage
from shaping.judges.goal_check import WORDING
from shaping.judges.judge import FORBIDDEN, HELPFUL, LocalJudge, ask_all
from shaping.methods.llm_feedback.judged import Judged
from shaping.utils.errors import ShapingError
from shaping.utils.settings import build

FORMAT = 1
_OF_THE_METHOD = ("goal", "judge", "server", "examples", "threshold")
_VERDICTS = {1: "Helpful", 0: "Neutral", -1: "Forbidden"}


@dataclasses.dataclass(frozen=True)
class Settings:
    captions: Path = dataclasses.field(metadata={"help": "a CSV file with a caption column"})
    env: str | None = None
    shaping: Literal["oni", "ellm", "direct_score", "episode_judge"] = "oni"
    out: Path | None = None


def judge_file(arguments: dict[str, Any]) -> int:
    of_method, own = split(arguments, _OF_THE_METHOD)
    settings = build(Settings, own, also=_OF_THE_METHOD)
    method = _method(settings, nest(of_method, {}))
    every = caption_files.read(settings.captions.expanduser())
    out = (settings.out or directories.fresh_path("runs", "judge")).expanduser()
    directories.require_unused(out)

    texts = [method.as_judged(row.caption) for row in every]
    by_text, facts = _score(method, list(dict.fromkeys(filter(None, texts))))
    found = [
        (row, by_text.get(text) if text else 0.0) for row, text in zip(every, texts, strict=True)
    ]
    judged, threshold = [(s, row) for row, s in found if s is not None], method.helpful_above
    labelled = [(score, row) for score, row in judged if row.label is not None]
    summary = {
        "format": FORMAT,
        "goal": method.goal,
        "judge": method.server.model if method.server else arguments.get("judge", method.judge),
        "captions": len(every),
        "unjudged": len(every) - len(judged),
        "helpful": sum(score > threshold for score, _ in judged),
        "forbidden_captions": sum(score < FORBIDDEN for score, _ in judged),
        "labelled": len(labelled),
        **agreement([s for s, _ in labelled], [row.label == 1 for _, row in labelled], threshold),
        **facts,
    }
    out.mkdir(parents=True, exist_ok=True)
    sheet = [
        (row.caption, _bit(row.label), score, _bit(None if score is None else score > threshold))
        for row, score in found
    ]
    caption_files.write(out / "scores.csv", ["caption", "label", "score", "helpful"], sheet)
    directories.write_json(out / "summary.json", summary)
    print(_report(summary, judged, threshold), f"Results are in {out}", sep="\n")
    return 0


def agreement(
    scores: Sequence[float], labels: Sequence[bool], threshold: float = HELPFUL
) -> dict[str, float | None]:
    """Compare scores with labels. Both measures need labels of both kinds."""
    positive, negative = np.compress(labels, scores), np.compress(np.logical_not(labels), scores)
    if not len(positive) or not len(negative):
        return {"auc": None, "balanced_accuracy": None}
    wins = scipy.stats.mannwhitneyu(positive, negative, method="asymptotic").statistic
    recalls = np.mean(positive > threshold), np.mean(negative <= threshold)
    return {
        "auc": float(wins / (len(positive) * len(negative))),
        "balanced_accuracy": float(np.mean(recalls)),
    }


def _bit(flag: int | None) -> int | None:
    return None if flag is None else int(flag)


def _method(settings: Settings, given: dict[str, Any]) -> Judged:
    config = settings.env and run_config.compose({"env": settings.env})
    defaults = run_config.shaper_defaults(config) if config else {}
    if not given.get("goal", defaults.get("goal")):
        raise ShapingError('Set goal="a sentence", or env to a task that has one, such as NetHack.')
    return cast(Judged, registry.resolve(settings.shaping, given, defaults)[0])


def _score(method: Judged, texts: Sequence[str]) -> tuple[dict[str, float], dict[str, Any]]:
    """Ask the judge itself, in training's batches: the label cache would hide its speed."""
    usage = Usage()
    with contextlib.closing(method.start_judge(usage)) as judge:
        start = time.perf_counter()
        scores = ask_all(judge, method.brief, texts, None, "caption")
        seconds = time.perf_counter() - start
    reading = judge.reading if isinstance(judge, LocalJudge) else None
    return scores, usage.summary() | {
        "judge_models": usage.models,
        "read_as": reading and reading.actions,
        "forbidden": reading and reading.forbidden,
        "background": reading and reading.background,
        "captions_per_second": len(scores) / seconds,
        "captions_per_cpu_second": len(scores) / judge.cpu_seconds if judge.cpu_seconds else None,
    }


def _report(
    summary: dict[str, Any], judged: Sequence[tuple[float, caption_files.Row]], threshold: float
) -> str:
    lines = [
        f"Goal: {summary['goal']}",
        *(f"  read as: {action}" for action in summary["read_as"] or []),
        *(f"  forbidden: {event}" for event in summary["forbidden"] or []),
        *(f"  background: {text}" for text in summary["background"] or []),
        f"{summary['helpful']} of {summary['captions']} captions are helpful, "
        f"judged at {summary['captions_per_second']:.1f} a second.",
    ]
    if "requests" in summary:
        lines.append(f"{summary['unjudged']} got no verdict. {summaries.report_usage(summary)}")
    if summary["auc"] is not None:
        lines.append(
            f"Against {summary['labelled']} labels: balanced accuracy "
            f"{summary['balanced_accuracy']:.3f}, AUC {summary['auc']:.3f}."
        )
    labelled = [(s, row.label, row) for s, row in judged if row.label is not None]
    if forbidden := [s for s, label, _ in labelled if label < 0]:
        found = sum(s < FORBIDDEN for s in forbidden)
        others = sum(s < FORBIDDEN for s, _, _ in labelled) - found
        lines.append(
            f"It penalises {found} of the {len(forbidden)} captions labelled -1, and {others} of "
            "the others."
        )
    if judged and not summary["helpful"]:
        lines.append(f"Nothing would be rewarded. {WORDING}")
    ranked = sorted(judged, key=lambda pair: -pair[0])
    sections = {
        "Highest scores": ranked,
        "Forbidden": [(s, row) for s, row in ranked[::-1] if s < FORBIDDEN],
    }
    for s, label, row in sorted(labelled, key=lambda each: -abs(each[0] - each[1])):
        if (verdict := (s > threshold) - (s < FORBIDDEN)) != label:
            title = f"{_VERDICTS[verdict]}, but labelled {label:d}"
            sections.setdefault(title, []).append((s, row))
    for title, chosen in sections.items():
        if chosen:
            lines += [f"{title}:", *(f"  {s:.2f}  {row.caption[:90]!r}" for s, row in chosen[:5])]
    return "\n".join(lines)
