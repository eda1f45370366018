import json
import re
import shutil

import pandas as pd
import pytest

from experiments.runs import directories, run_config
from paper_figs import FIGURES, data_files, manual, measuring, redrawing
from paper_figs.__main__ import main
from shaping.utils.errors import ShapingError


def redraw(*arguments):
    return main(arguments)


def test_deleted_figures_and_tables_come_back_as_they_are_committed(tmp_path, monkeypatch):
    docs, copy = manual.DOCS, tmp_path / "docs"
    shutil.copytree(docs, copy, ignore=shutil.ignore_patterns("figures"))
    (tmp_path / "mkdocs.yml").touch()
    for page in copy.rglob("*.md"):
        page.write_text(manual.MARKED.sub(r"\1", page.read_text("utf-8")), "utf-8")
    monkeypatch.setattr(manual, "DOCS", copy)
    assert redraw() == 0
    for page in docs.rglob("*.md"):
        assert (copy / page.relative_to(docs)).read_text("utf-8") == page.read_text("utf-8")
    drawn = {path.name for path in (copy / "figures").iterdir()}
    assert drawn == {path.name for path in (docs / "figures").iterdir()}
    shown = "".join(page.read_text("utf-8") for page in docs.rglob("*.md"))
    assert {*re.findall(r"figures/(\w+\.png)", shown)} == {n for n in drawn if n.endswith("png")}


def test_missing_data_names_the_command_that_makes_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(data_files, "DATA", tmp_path)
    assert redraw("figure=exploration", f"out={tmp_path}") == 1
    assert "python -m paper_figs figure=exploration retrain=true" in capsys.readouterr().err


def test_a_run_with_other_settings_is_never_published(tmp_path):
    run = directories.RunDirectory(tmp_path)
    run.write_config(run_config.resolve(run_config.compose({"env": "GridWorld"})).config)
    run.summary_file.write_text("{}")
    measuring.train(tmp_path, ["env=GridWorld"])
    with pytest.raises(ShapingError, match=r"other settings \(agent.epochs\)"):
        measuring.train(tmp_path, ["env=GridWorld", "agent.epochs=1"])


def test_rows_that_are_stored_in_turn_keep_their_values(tmp_path, monkeypatch):
    monkeypatch.setattr(data_files, "DATA", tmp_path)
    for seed, solved, score in (1, None, 1 / 3), (2, True, None), (3, False, 2), (3, False, 4):
        row = pd.DataFrame([{"seed": seed, "solved": solved, "score": score}])
        data_files.write_table("runs", row, ["seed"])
    rows = ["seed,solved,score", "1,,0.3333333", "2,True,", "3,False,4"]
    assert (tmp_path / "runs.csv").read_text().splitlines() == rows


@pytest.mark.parametrize("table", sorted(data_files.DATA.glob("*.csv")), ids=lambda path: path.stem)
def test_each_table_records_how_it_was_measured(table):
    record = json.loads(table.with_suffix(".json").read_text())
    assert re.match(r"python -m paper_figs figure=(\w+)", record["command"])[1] in FIGURES
    assert record["command"] == data_files.retraining(table.stem)
    assert all(record[key] for key in ("format", "versions", "hardware"))
    assert re.fullmatch(r"[0-9a-f]{7,}", record["stored_at_commits"][-1])


def test_the_manual_shows_each_table_exactly_once():
    pages = "".join(page.read_text("utf-8") for page in manual.DOCS.rglob("*.md"))
    shown = [name for _, name, _ in manual.MARKED.findall(pages)]
    made = [table for name in FIGURES for table in redrawing.module(name).tables()]
    assert sorted(shown) == sorted(made)
