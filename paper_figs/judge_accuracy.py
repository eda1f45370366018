"""The embedded judge against the reference labels of goals that it was not developed on."""

import contextlib
from pathlib import Path

import pandas as pd

from experiments.commands.judge import agreement
from experiments.plots.tables import markdown
from paper_figs.data_files import read_table, write_table
from shaping.judges.judge import FORBIDDEN, LocalJudge, ask_all
from shaping.judges.local_model import DEFAULT_MODEL

UNSEEN = Path(__file__).parents[1] / "tests" / "data" / "judge-unseen.csv"


def unseen_goals() -> list[tuple[str, pd.DataFrame]]:
    """Each goal with its labelled captions, in the order of the set's file."""
    rows = pd.read_csv(UNSEEN, keep_default_na=False)
    return [(str(goal), own) for goal, own in rows.groupby("goal", sort=False)]


def tables() -> dict[str, str]:
    scores = read_table("judge_accuracy")
    parts = {
        "All": scores,
        "With a prohibition": scores[scores["forbids"]],
        "Without one": scores[~scores["forbids"]],
    }
    return {"judge_accuracy": table("Kind of goal", parts)}


def table(title: str, parts: dict[str, pd.DataFrame]) -> str:
    header = [title, "Goals", "Captions", "Balanced accuracy", "AUC"]
    header += ["Forbidden captions penalised", "Other captions penalised"]
    return markdown(header, [[name, *_cells(rows)] for name, rows in parts.items()])


def _cells(rows: pd.DataFrame) -> list[str]:
    found = agreement(rows["score"].tolist(), (rows["label"] == 1).tolist())
    at_risk = rows[rows["forbids"]]
    penalised, forbidden = at_risk["score"] < FORBIDDEN, at_risk["label"] < 0
    counts = [f"{penalised[kind].sum()} of {kind.sum()}" for kind in (forbidden, ~forbidden)]
    measures = [f"{found[name]:.2f}" for name in ("balanced_accuracy", "auc")]
    sizes = [str(rows["goal"].nunique()), str(len(rows))]
    return [*sizes, *measures, *(counts if len(at_risk) else ["", ""])]


def retrain(folder: Path) -> None:
    """``goal`` and ``row`` are stored as numbers, by their order in the set's file."""
    results = []
    with contextlib.closing(LocalJudge(DEFAULT_MODEL)) as judge:
        for number, (goal, own) in enumerate(unseen_goals()):
            scores = ask_all(judge, goal, own["caption"].tolist(), None)
            facts = {"goal": number, "forbids": (own["label"] < 0).any()}
            results += [
                facts | {"row": row, "label": label, "score": round(scores[caption], 3)}
                for row, caption, label in own[["caption", "label"]].itertuples()
            ]
    write_table("judge_accuracy", results)
