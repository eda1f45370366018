"""Committed results: a CSV table, and beside it a record of how it was measured."""

import os
import platform
import subprocess
from pathlib import Path

import pandas as pd

from experiments.runs import versions, write_json
from shaping.errors import ShapingError

DATA = Path(__file__).with_name("data")


def write_table(name: str, table: pd.DataFrame, command: str, key: list[str]) -> None:
    """Store ``table``. Stored rows stay, unless it has rows with the same values of ``key``."""
    DATA.mkdir(exist_ok=True)
    path = DATA / f"{name}.csv"
    if path.exists():
        stored = pd.read_csv(path)
        outdated = stored.set_index(key).index.isin(table.set_index(key).index)
        table = pd.concat([stored[~outdated], table])
    table = table.set_index(key).sort_index(kind="stable")
    table.to_csv(path, float_format="%.7g")
    git = ["git", "-C", str(DATA), "rev-parse", "--short", "HEAD"]
    record = {
        "command": command,
        "stored_at_commit": subprocess.run(git, capture_output=True, text=True).stdout.strip(),
        "versions": versions(),
        "hardware": f"{os.cpu_count()} {platform.machine()} cores",
    }
    write_json(DATA / f"{name}.json", record)


def read_table(name: str, command: str) -> pd.DataFrame:
    path = DATA / f"{name}.csv"
    if not path.exists():
        raise ShapingError(f"{path} is missing. Make it with: {command}")
    return pd.read_csv(path)
