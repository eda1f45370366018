"""Files of captions, as people and spreadsheets save them."""

import contextlib
import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shaping.errors import ShapingError
from shaping.storage import write_text

MAX_BYTES = 50_000_000
_LABELS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Row(NamedTuple):
    caption: str
    label: bool | None


def read(path: Path) -> list[Row]:
    """Read a ``caption`` column, and a ``label`` column if there is one."""
    if path.stat().st_size > MAX_BYTES:
        raise ShapingError(f"{path} is over {MAX_BYTES // 10**6} MB. Split it into smaller files.")
    try:
        lines = list(io.StringIO(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise ShapingError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.") from None
    start, delimiter, header = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for cells in reader:
            blank = not "".join(cells).strip(" \t`")  # or the end of a Markdown fence
            if not blank and _names(cells) != header:
                rows.append(_row(header, cells))
    except (csv.Error, ShapingError) as error:
        advice = ". Check its quotes." if isinstance(error, csv.Error) else ""
        raise ShapingError(f"{path}, line {start + reader.line_num}: {error}{advice}") from None
    if not rows:
        raise ShapingError(f"{path} has a header but no captions. Add one on each line.")
    return rows


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a sheet. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_as_text(cell) for cell in row] for row in rows)])
    write_text(path, text.getvalue())


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS)
    return f"'{cell}" if risky else cell


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the line after the header, which may stand below a title, its delimiter and names."""
    for number, line in enumerate(lines[:20], start=1):
        for delimiter in ",;\t|":
            header = _names(
                next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            )
            if "caption" in header:
                if header.count("caption") > 1 or header.count("label") > 1:
                    raise ShapingError(f"{path} has two columns of one name. Keep one.")
                # With one column there is nothing to separate, so commas need no quotes.
                return number, delimiter if len(header) > 1 else "\0", header
    raise ShapingError(f"{path} has no 'caption' column. Start it with the line: caption,label")


def _row(header: Sequence[str], cells: Sequence[str]) -> Row:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise ShapingError("there are more cells than columns. Put quotes around the caption.")
    row = dict(zip(header, cells, strict=False))
    caption = row.get("caption", "").replace("\N{NO-BREAK SPACE}", " ").strip()
    if _as_text(caption[1:]) == caption and caption[1:] != caption:
        caption = caption[1:]
    label = row.get("label", "").strip().lower().replace(",", ".")
    with contextlib.suppress(ValueError):
        label = f"{float(label):g}"  # 1.0, or 0E+00
    if label and label not in _LABELS:
        raise ShapingError(
            f"the label is {row['label']!r}. Write 1 or 0, or leave it empty, and put quotes "
            "around a caption that holds the separator."
        )
    return Row(caption, _LABELS.get(label))
