import json

import pandas as pd

from paper_figs import data_files


def test_the_digest_follows_the_code_and_not_its_place_or_line_ends(tmp_path):
    digests = []
    for name, code in ("a", b"x = 1\n"), ("b", b"x = 1\r\n"), ("c", b"x = 2\n"):
        (tmp_path / name / "envs").mkdir(parents=True)
        (tmp_path / name / "envs" / "maze.py").write_bytes(code)
        digests.append(data_files.sources(tmp_path / name))
    assert digests[0] == digests[1] != digests[2]


def test_a_record_lists_the_sources_of_rows_that_were_stored_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(data_files, "DATA", tmp_path)
    monkeypatch.setattr(data_files, "_hardware", str)
    monkeypatch.setattr(data_files, "sources", iter(["old", "new"]).__next__)
    for seed in 1, 2:
        data_files.write_table("runs", pd.DataFrame([{"seed": seed}]), ["seed"])
    assert json.loads((tmp_path / "runs.json").read_text())["sources"] == ["old", "new"]
