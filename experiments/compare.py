"""Compare finished runs by their unshaped task's return, grouped by the settings that differ.

  python -m experiments.compare runs/a runs/b runs/c out=compared

DIR ...   run directories, or folders of them. Each task gets its own table and plot.
out=DIR   for report.md, table.csv, curves.png and summary.json, by default a new folder under runs/
"""

from experiments.cli.entry import Command

main = Command("experiments.commands.compare:command", __doc__, paths="runs")

if __name__ == "__main__":
    raise SystemExit(main())
