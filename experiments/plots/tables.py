"""Results as tables, in Markdown and CSV."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shaping.judges import caption_files


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """Return a table, whose columns after the first ``labels`` hold numbers."""
    rule = ["---" if i < labels else "--:" for i in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def code(name: str) -> str:
    """Write a name, which may hold any character, so that it stays text in one cell."""
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    text, gap = " ".join(name.split()).replace("|", r"\|"), " " * (len(fence) > 1)
    return f"{fence}{gap}{text}{gap}{fence}"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table whose text a spreadsheet will not take for formulas."""
    cells = table.astype(object).where(table.notna(), "")
    caption_files.write(path, list(table), cells.to_numpy().tolist())
