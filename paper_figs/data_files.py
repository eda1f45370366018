"""Committed results: a CSV table, and beside it a record of how it was measured."""

import functools
import hashlib
import json
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cpuinfo
import pandas as pd

from experiments.runs.directories import versions, write_json
from shaping.utils.errors import ShapingError
from shaping.utils.files import write_text

DATA = Path(__file__).with_name("data")
FORMAT = 2
_PACKAGES = ("shaping", "envs", "agents", "experiments", "paper_figs")
_BASELINES = ("envpool", "rllte-core", "optuna")


def retraining(table: str) -> str:
    """Return the command that measures a table, which is named after its figure."""
    figure = (
        "throughput"
        if table.startswith("speed_")
        else re.sub("_(curves|final|program)$", "", table)
    )
    return f"python -m paper_figs figure={figure} retrain=true"


def write_table(name: str, rows: Any, key: Sequence[str] = ()) -> None:
    """Store ``rows``. With a ``key``, stored rows stay unless new ones have the same values."""
    table, key = pd.DataFrame(rows), list(key)
    if table.empty:
        return
    DATA.mkdir(exist_ok=True)
    path, earlier = DATA / f"{name}.csv", {}
    if key and path.exists():
        stored = pd.read_csv(path)
        outdated = stored.set_index(key).index.isin(table.set_index(key).index)
        # As objects, or a column of gaps would turn the truth values that join it into numbers.
        table = pd.concat([stored[~outdated].astype(object), table.astype(object)]).infer_objects()
        if not outdated.all():
            earlier = json.loads(path.with_suffix(".json").read_text())
    if key:
        table = table.set_index(key).sort_index(kind="stable").reset_index()
    write_text(path, table.to_csv(index=False, float_format="%.7g"))
    git = ["git", "-C", str(DATA), "rev-parse", "--short", "HEAD"]
    commit = subprocess.run(git, capture_output=True, text=True).stdout.strip()
    record = {
        "format": FORMAT,
        "command": retraining(name),
        "stored_at_commits": list(dict.fromkeys([*earlier.get("stored_at_commits", []), commit])),
        "sources": list(dict.fromkeys([*earlier.get("sources", []), sources()])),
        "versions": versions(*_BASELINES),  # these and the hardware are of the last rows
        "hardware": _hardware(),
    }
    write_json(DATA / f"{name}.json", record)


def sources(root: Path = Path(__file__).parents[1]) -> str:
    """Return a digest of the code and the presets, which a rebase leaves as it is."""
    files = (file for package in _PACKAGES for file in (root / package).rglob("*"))
    names = sorted(f.relative_to(root).as_posix() for f in files if f.suffix in (".py", ".yaml"))
    texts = [[name, (root / name).read_text("utf-8")] for name in names]
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


@functools.cache
def _hardware() -> str:
    processor = cpuinfo.get_cpu_info()
    return f"{processor['count']} {processor['arch_string_raw']} cores, {processor['brand_raw']}"


def read_table(name: str) -> pd.DataFrame:
    path = DATA / f"{name}.csv"
    if not path.exists():
        raise ShapingError(f"{path} is missing. Make it with: {retraining(name)}")
    return pd.read_csv(path)
