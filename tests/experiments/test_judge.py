import csv
import json

import pytest

from experiments.commands.judge import agreement
from experiments.judge import main
from shaping import ShapingError
from shaping.judges import caption_files

CLEAN = 'caption,label\n"You kill it, twice!",1\nNone,0\nA café.,\n'
ROWS = [("You kill it, twice!", True), ("None", False), ("A café.", None)]


def read(tmp_path, data):
    path = tmp_path / "captions.csv"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return [row[:2] for row in caption_files.read(path)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        f"```csv\n{CLEAN}```\n".replace("A café", "A\xa0café").replace(",0", ",0E+00"),
        "My captions\n\n" + CLEAN + ",\n\n",
        " Caption ;LABEL\nYou kill it, twice!;1,0\nNone;0\nA café.;\n",
        "label\tnote\tcaption\nTRUE\tx\tYou kill it, twice!\nno\t\tNone\n\t\tA café. \n",
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, text):
    assert read(tmp_path, text) == ROWS


def test_a_single_column_needs_no_quotes(tmp_path):
    assert read(tmp_path, "caption\nWell, well.\n") == [("Well, well.", None)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "no 'caption' column"),
        ("caption,label\n", "no captions"),
        ("caption,label\nok,1\nok,maybe\n", "line 3: the label is 'maybe'"),
        ("caption,label\nok,10\n", "the label is '10'"),
        ("caption,label\nWell, well,1\n", "line 2: there are more cells"),
        ('caption,label\n"open,1\nok,0\n', "Check its quotes"),
        (CLEAN.encode("utf-16"), "Save it again as CSV UTF-8"),
    ],
)
def test_an_unclear_file_is_explained(tmp_path, data, message):
    with pytest.raises(ShapingError, match=message):
        read(tmp_path, data)


def test_a_formula_stays_text_and_reads_back(tmp_path):
    texts = ["=1+1", "-5 hp", "'=quoted", "'tis"]
    caption_files.write(tmp_path / "a.csv", ["caption"], [[text] for text in texts])
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == '"\'=1+1"'
    assert [row.caption for row in caption_files.read(tmp_path / "a.csv")] == texts


def test_agreement():
    result = agreement([0.9, 0.4, 0.4, 0.1, 0.6], [True, True, False, False, False])
    assert result == pytest.approx({"auc": 4.5 / 6, "balanced_accuracy": (1 / 2 + 2 / 3) / 2})
    assert agreement([0.9], [True]) == {"auc": None, "balanced_accuracy": None}


def test_the_command_writes_scores_and_never_overwrites(tmp_path, capsys):
    read(tmp_path, CLEAN)
    out = tmp_path / "out"
    arguments = [f"captions={tmp_path}/captions.csv", f"out={out}", "goal=kill"]
    assert main([*arguments, "judge=tests.toys:mentions_goal"]) == 0
    with (out / "scores.csv").open(encoding="utf-8", newline="") as file:
        assert [row["helpful"] for row in csv.DictReader(file)] == ["1", "0", "0"]
    assert json.loads((out / "summary.json").read_text())["auc"] == 1
    assert main(arguments) == 1
    assert "Choose another out=" in capsys.readouterr().err


def penalises_spills(goal, caption):
    return -1 if "spill" in caption else 0


def test_disagreements_about_prohibitions_are_shown(tmp_path, capsys):
    read(tmp_path, "caption,label\nI spill tea.,-1\nI spill words.,0\nI steal.,-1\nI brew.,1\n")
    arguments = [f"captions={tmp_path}/captions.csv", f"out={tmp_path}/out", "goal=Brew."]
    assert main([*arguments, f"judge={__name__}:penalises_spills"]) == 0
    shown = capsys.readouterr().out
    assert "It penalises 1 of the 2 captions labelled -1, and 1 of the others." in shown
    assert "Forbidden, but labelled 0:\n  -1.00  'I spill words.'" in shown
    assert "Neutral, but labelled -1:\n  0.00  'I steal.'" in shown
    assert "Nothing would be rewarded. List concrete events" in shown


@pytest.mark.integration
def test_the_default_judge_agrees_with_the_labelled_captions(tmp_path):
    assert main(["env=NetHack", "captions=tests/data/nethack-captions.csv", f"out={tmp_path}"]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["balanced_accuracy"] >= 0.85
    assert summary["captions_per_second"] > 0
