"""Redraw the figures, and the manual's tables, from the data in paper_figs/data.

  python -m paper_figs
  python -m paper_figs figure=language_goals retrain=true

figure=NAME    only this one, from those below
retrain=true   first run its experiments, and store their results. Runs that have finished are kept,
               and those that were cut short continue. Several copies of the command share the work
runs=DIR       where those are, by default runs/NAME
out=DIR        write the figures and tables.md here, and leave the manual alone. Retraining
               still stores its results in paper_figs/data

With retrain, the lists named here pick a part, and the stored results of the rest are kept:
"""

import ast
from pathlib import Path

from experiments.cli.entry import Command
from paper_figs import FIGURES


def _describe(name: str) -> str:
    """Read a figure's docstring and its ``Part`` from the source, since an import takes seconds."""
    module = ast.parse(Path(__file__).with_name(f"{name}.py").read_text("utf-8"))
    parts = (node for node in module.body if isinstance(node, ast.ClassDef) and node.name == "Part")
    fields = (line for part in parts for line in part.body if isinstance(line, ast.AnnAssign))
    lists = "".join(f" {ast.unparse(field.target)}=[...]" for field in fields)
    return f"  {name}{lists}\n      {ast.get_docstring(module)}\n"


main = Command("paper_figs.redrawing:redraw", __doc__ + "".join(map(_describe, FIGURES)), bare=True)

if __name__ == "__main__":
    raise SystemExit(main())
