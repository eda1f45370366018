"""The embedded judge against the reference labels in tests/data."""

import contextlib
from pathlib import Path

import pandas as pd

from experiments.judge import agreement
from experiments.plots.tables import markdown
from paper_figs.data_files import read_table, write_table
from shaping.judges.goals import forbids
from shaping.judges.judge import FORBIDDEN, LocalJudge, ask_all
from shaping.judges.local_model import DEFAULT_MODEL

SETS = Path(__file__).parents[1] / "tests" / "data"
NAMES = "unseen", "development"


def tables() -> dict[str, str]:
    scores = read_table("judge_accuracy")
    unseen, development = (scores[scores["set"] == name] for name in NAMES)
    parts = {
        "Unseen goals": unseen,
        "Unseen goals with a prohibition": unseen[unseen["forbids"]],
        "Unseen goals without one": unseen[~unseen["forbids"]],
        "Development goals": development,
    }
    header = ["Set", "Goals", "Captions", "Balanced accuracy", "AUC"]
    header += ["Forbidden captions penalised", "Other captions penalised"]
    return {"judge_accuracy": markdown(header, [[name, *_cells(p)] for name, p in parts.items()])}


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
        for name in NAMES:
            rows = pd.read_csv(SETS / f"judge-{name}.csv", keep_default_na=False)
            for number, (goal, own) in enumerate(rows.groupby("goal", sort=False)):
                scores = ask_all(judge, str(goal), own["caption"].tolist(), None)
                has_rule = forbids(str(goal)) or (own["label"] < 0).any()
                facts = {"set": name, "goal": number, "forbids": has_rule}
                results += [
                    facts | {"row": row, "label": label, "score": round(scores[caption], 3)}
                    for row, caption, label in own[["caption", "label"]].itertuples()
                ]
    write_table("judge_accuracy", results)
