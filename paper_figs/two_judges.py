"""multi_fidelity on NetHack, with a small judge as the cheap source and a larger one."""

import contextlib
from pathlib import Path
from typing import Any, cast

import numpy as np

from experiments.runs.directories import RunDirectory
from paper_figs import measuring
from paper_figs.data_files import read_table, write_table
from shaping import registry
from shaping.judges.chat import Usage
from shaping.judges.judge import HELPFUL, ask_all
from shaping.judges.local_model import DEFAULT_MODEL
from shaping.methods.llm_feedback.judged import Judged
from shaping.methods.llm_feedback.two_judges import Correction, TwoJudges

CHEAP, COSTLY = DEFAULT_MODEL.partition("+")[0], DEFAULT_MODEL
RUN = (
    "env=NetHack shaping=multi_fidelity shaping.variant=captions shaping.synchronous=true "
    f"shaping.judge={CHEAP} shaping.high={COSTLY} steps=2e5 eval_episodes=5"
)
LABELS = {"cheap": "The small judge", "corrected": "`multi_fidelity`"}


def tables() -> dict[str, str]:
    digits = {"captions": 0, "costly_calls": 0, "agreement": 3}
    rows = measuring.split(read_table("two_judges"), "arm", LABELS)
    return {"two_judges": measuring.by_seeds("Labels", rows, digits)}


def _agreements(run: measuring.FinishedRun) -> list[dict[str, Any]]:
    """Have the costly judge label all of a run's captions, and compare."""
    stored = RunDirectory(run.path).latest_checkpoint().document["shaper"]["service"]
    cheap, goal = stored["labels"], stored["goal"]
    method = cast(Judged, registry.make("oni", goal=goal, judge=COSTLY))
    judge, cache = method.start_cached_judge(Usage())
    with contextlib.closing(judge):
        truth = ask_all(judge, goal, list(cheap), cache)
    (correction := Correction(TwoJudges.caution)).learn(stored["ledger"]["labels"])
    arms = {"cheap": (cheap, 0), "corrected": (correction(cheap), run.summary["costly_calls"])}
    return [
        run.names
        | {"arm": arm, "captions": len(cheap), "costly_calls": calls}
        | {"agreement": np.mean([(own[text] > HELPFUL) == (truth[text] > HELPFUL) for text in own])}
        for arm, (own, calls) in arms.items()
    ]


def retrain(folder: Path) -> None:
    measuring.train(folder / "NetHack", [*RUN.split(), "seed=1", "seeds=5"])
    runs = measuring.finished(folder / "NetHack")
    write_table("two_judges", [row for run in runs for row in _agreements(run)])
