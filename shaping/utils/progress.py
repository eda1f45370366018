"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(
    what: str,
    total: int,
    unit: str,
    items: Iterable[Any] | None = None,
    initial: int = 0,
    shown: bool = True,
) -> "tqdm[Any]":
    """A bar for a terminal, which redraws seldom when it is written to a log."""
    return tqdm(
        items,
        desc=what,
        total=total,
        initial=initial,
        unit=unit,
        unit_scale=total >= 10_000,
        dynamic_ncols=True,
        smoothing=0.05,
        mininterval=0.5 if sys.stderr.isatty() else 30,
        maxinterval=60,
        disable=not shown,
    )
