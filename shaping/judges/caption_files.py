"""CSV files of captions and labels, as people and spreadsheets save them."""

import contextlib
import csv
import io
import os
import re
import unicodedata
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import BeforeValidator

from shaping.judges.captions import tidy
from shaping.utils.errors import ShapingError
from shaping.utils.files import write_text
from shaping.utils.settings import Mark

Label: TypeAlias = bool | Literal[-1]  # whether a caption is helpful, or -1 if it is forbidden

MAX_BYTES = 50_000_000
EXPORTED = "exported"  # the column that shows whether an exported row was edited
_TOTAL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum):?|", re.IGNORECASE)
# What a spreadsheet makes of text that it takes for a number, a date, a time or a truth value.
_CONVERTED = re.compile(
    r"TRUE|FALSE|#[A-Z/0]+[!?]|(?=.*\d)(?:[-+\d\s.,:/%$\u20ac\xa3E]|[AP]M"
    r"|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)+"
)
_LABELS: dict[str, Label] = {"1": True, "true": True, "yes": True, "-1": -1}
_LABELS |= {"0": False, "false": False, "no": False}
_FORMULA_STARTS = tuple("=+-@\t\r\uff1d\uff0b\uff0d\uff20")  # the last four are full-width


class Row(NamedTuple):
    """One caption. Its label is ``unchecked`` if nobody has changed it since it was exported."""

    caption: str
    label: Label | None
    times: int = 1
    unchecked: bool = False


def read(path: Path) -> list[Row]:
    """Read a ``caption`` column, and any ``label`` and ``count`` columns."""
    if path.stat().st_size > MAX_BYTES:
        raise ShapingError(f"{path} is over {MAX_BYTES // 10**6} MB. Split it into smaller files.")
    try:
        lines = list(io.StringIO(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise ShapingError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8.") from None
    start, delimiter, header = _find_header(path, lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # for a whole episode's captions
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    marks: list[str] = []
    try:
        for cells in reader:
            blank = not "".join(cells).strip(" \t`")  # or the end of a Markdown fence
            if not blank and _names(cells) != header and not _is_total(header, cells, rows):
                rows.append(_row(header, cells))
                marks.append(dict(zip(header, _names(cells), strict=False)).get(EXPORTED, ""))
    except (csv.Error, ShapingError) as error:
        advice = ". Check its quotes." if isinstance(error, csv.Error) else ""
        raise ShapingError(f"{path}, line {start + reader.line_num}: {error}{advice}") from None
    if not rows:
        raise ShapingError(f"{path} has a header but no captions. Add one on each line.")
    intact = {stamp(row.caption, 0)[-8:] for row in rows} if any(marks) else set()
    return [
        row._replace(unchecked=True) if _was_converted(row, mark, intact) else row
        for row, mark in zip(rows, marks, strict=True)
    ]


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a file. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    sheet = io.StringIO()
    csv.writer(sheet).writerow(header)
    # All text is quoted, or a spreadsheet that separates by semicolons would start cells inside it.
    writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_as_text(cell) for cell in row] for row in rows)
    text = sheet.getvalue()
    write_text(path, text if text.isascii() else f"\ufeff{text}")  # Excel needs it, to read UTF-8


def stamp(caption: str, label: int) -> str:
    """Return a row's entry in the column ``EXPORTED``, as text that no spreadsheet rewrites."""
    words = unicodedata.normalize("NFC", " ".join(caption.split()))
    return f"as {label:d} #{zlib.crc32(words.encode()):08x}"


def _labelled(value: Any, only_checked: bool = True) -> Any:
    """Turn a file or a dict into pairs of a distinct caption and its label."""
    if isinstance(value, str | os.PathLike):
        labelled = [row for row in read(Path(value).expanduser()) if row.label is not None]
        if not labelled:
            raise ShapingError(f"{value} has no labels. Add a 'label' column of 1 and 0.")
        rows = [row[:2] for row in labelled if not (only_checked and row.unchecked)]
        if not rows:
            warnings.warn(f"No label in {value} was changed, so it corrects nothing.")
    else:
        rows = list(value.items() if isinstance(value, Mapping) else value or ())
    labels: dict[str, Any] = {}
    for caption, label in rows:
        if labels.setdefault(tidy(str(caption)), label) != label:
            raise ShapingError(f"{caption[:80]!r} has two different labels. Keep one.")
    return tuple(pair for pair in labels.items() if pair[0])


_Pairs = Annotated[tuple[tuple[str, Label], ...], Mark.FILE]
Labelled = Annotated[_Pairs, BeforeValidator(lambda value: _labelled(value))]
Examples = Annotated[_Pairs, BeforeValidator(lambda value: _labelled(value, only_checked=False))]


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS)
    return f"'{cell}" if risky else cell


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the number of the line after the header, the delimiter and the column names."""
    for number, line in enumerate(lines[:20], start=1):  # a title may come first
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if "caption" in (header := _names(cells)):
                if any(header.count(name) > 1 for name in ("caption", "label", "count")):
                    raise ShapingError(f"{path} has two columns of one name. Keep one.")
                # With one column there is nothing to separate, so commas need no quotes.
                return number, delimiter if len(header) > 1 else "\0", header
    raise ShapingError(f"{path} has no 'caption' column. Start it with the line: caption,label")


def _row(header: Sequence[str], cells: Sequence[str]) -> Row:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise ShapingError("there are more cells than columns. Put quotes around the caption.")
    row = dict(zip(header, cells, strict=False))
    caption = tidy(row.get("caption", ""))
    if _as_text(caption[1:]) == caption and caption[1:] != caption:
        caption = caption[1:]
    label = row.get("label", "").strip().lower().replace(",", ".").replace("\u2212", "-")
    with contextlib.suppress(ValueError):
        label = f"{float(label):g}"  # 1.0, or 0E+00
    if label and label not in _LABELS:
        raise ShapingError(
            f"the label is {row['label']!r}. Write 1 or 0 (or -1 for what is forbidden), or leave "
            "it empty, and put quotes around a caption that holds the separator."
        )
    given = _LABELS.get(label)
    unchecked = given is not None and _is_as_exported(row, caption, given)
    return Row(caption, given, _count(row.get("count", "").strip() or "1"), unchecked)


def _is_as_exported(row: Mapping[str, str], caption: str, label: Label) -> bool:
    if EXPORTED in row:
        return row[EXPORTED].strip().lower() == stamp(caption, label)
    # Without that column, infer the judge's label from the score and the reward.
    score, reward = _number(row.get("score", "")), _number(row.get("reward", ""))
    if reward is None:
        return False
    if label < 0:
        return reward < 0
    if score is None:  # a network's guess
        return label > 0 and reward > 0
    return score > 0.5 if label else score <= 0.5 and reward <= 0


def _was_converted(row: Row, mark: str, intact: set[str]) -> bool:
    """Whether only a spreadsheet changed a row, as from 007 to 7. A copy's original is intact."""
    same_label = row.label is not None and mark.startswith(f"as {row.label:d} #")
    return same_label and mark[-8:] not in intact and bool(_CONVERTED.fullmatch(row.caption))


def _is_total(header: Sequence[str], cells: Sequence[str], above: Sequence[Row]) -> bool:
    """Whether a row is a spreadsheet's sum of the rows above it, and not a caption."""
    row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
    name = row.get("caption") or cells[0].strip() * (_number(cells[0]) is None)
    if not _TOTAL.fullmatch(name) or len(above) < (1 if name else 2):
        return False
    counted = [each.times for each in above]
    if row.get("count"):
        # The sum may be out of date, and may have separators of thousands.
        count = re.sub(r"[.,]00?$|[.,' \xa0\u202f]", "", row["count"])
        if not count.isdecimal():
            return row["count"].startswith("=")
        return int(count) == sum(counted) or (bool(name) and int(count) > max(counted))
    label = _number(row.get("label", ""))
    return bool(name) and len(header) > 1 and (not row.get("label") or (label or 0) > 1)


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _count(text: str) -> int:
    if re.fullmatch(r"\d(?:[.,]\d+)?[eE]\+?\d\d?", text):  # as R writes 100000
        return _count(f"{float(text.replace(',', '.')):.2f}")
    # "1,000" and "1.000" are a thousand or one, by the spreadsheet's language.
    whole = re.fullmatch(r"([1-9]\d{0,14})(?:[.,]00?)?", text)
    if not whole:
        raise ShapingError(f"the count is {text!r}. Write a whole number from 1, in plain digits.")
    return int(whole[1])
