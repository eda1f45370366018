"""What ``python -m paper_figs`` does."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any

import matplotlib

from experiments.cli.command_line import split
from experiments.plots import style
from paper_figs import FIGURES, manual
from shaping.utils.errors import ShapingError, choose
from shaping.utils.files import write_text
from shaping.utils.settings import build, checked, schema_of


@dataclasses.dataclass(frozen=True)
class Settings:
    figure: str | None = None
    retrain: bool = False
    runs: Path | None = None
    out: Path | None = None


def module(name: str) -> Any:
    return importlib.import_module(f"paper_figs.{name}")


def redraw(arguments: dict[str, Any]) -> int:
    own, part = split(arguments, schema_of(Settings))
    retrain = checked("retrain", own.get("retrain", False), bool)
    settings = build(Settings, own if retrain else arguments)
    names = [choose("figure", settings.figure, FIGURES)] if settings.figure else FIGURES
    if settings.runs and not settings.retrain:
        raise ShapingError("runs is for training. Add retrain=true, or leave it out.")
    if settings.retrain:
        if not settings.figure:
            raise ShapingError(f"Set figure to the one to train: {', '.join(FIGURES)}.")
        chosen, folder = module(names[0]), settings.runs or Path("runs", names[0])
        if not hasattr(chosen, "retrain"):
            raise ShapingError(f"{names[0]} has no runs of its own. Leave out retrain.")
        parts = [build(chosen.Part, part)] if hasattr(chosen, "Part") else []
        if part and not parts:
            raise ShapingError(f"{names[0]} is trained as a whole. Leave out {min(part)}.")
        chosen.retrain(folder.expanduser(), *parts)
    in_manual = manual.exists() and not settings.out
    out = manual.DOCS / "figures" if in_manual else (settings.out or Path("figures")).expanduser()
    out.mkdir(parents=True, exist_ok=True)
    tables: dict[str, str] = {}
    for name in names:
        tables |= module(name).tables()
        getattr(module(name), "export", lambda _: None)(out)
        if hasattr(module(name), "draw"):
            with matplotlib.rc_context(style.RC):
                style.save(module(name).draw(), out / name)
    text = "".join(f"{name}\n\n{table}\n\n" for name, table in tables.items())
    if in_manual:
        manual.update(tables)
    else:
        write_text(out / "tables.md", text)
    print(f"{text}The figures are in {out}")
    return 0
