import csv

import pytest

import shaping
from experiments import labels
from shaping.judges import caption_files
from shaping.judges.label_store import Labels, LabelStore
from tests.toys import Script, mentions_goal, play_episode


def corrections(path):
    return dict(shaping.make("oni", goal="kill", corrections=path).corrections)


@pytest.fixture
def exported(tmp_path):
    settings = {"judge": mentions_goal, "synchronous": True, "corrections": {"=flee": True}}
    script = Script((["", "kill a", "kill b", "rest", "hide", "=flee"], "truncated"))
    with shaping.wrap(script, shaping.make("oni", goal="kill", **settings), update_every=1) as env:
        play_episode(env)
        env.shaper.save(tmp_path / "a.npz")
    assert labels.main([f"run={tmp_path}/a.npz", f"out={tmp_path}/a.csv"]) == 0
    return tmp_path / "a.csv"


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_only_changed_and_added_rows_and_earlier_corrections_are_corrections(exported, delimiter):
    assert corrections(exported) == {"=flee": True}
    with exported.open(newline="") as file:
        rows = {row["caption"]: row for row in csv.DictReader(file)}
    rows["kill b"]["label"], rows["kill a"]["label"], rows["'=flee"]["label"] = "FALSE", "1.0", "0"
    rows["hide"]["exported"] = ""
    added = [rows["rest"] | {"caption": "copied"}, {"caption": "typed", "label": "1"}]
    with exported.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows["rest"]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows([*rows.values(), *added])
    unhelpful = dict.fromkeys(["kill b", "=flee", "hide", "copied"], False)
    assert corrections(exported) == unhelpful | {"typed": True}
    assert len(shaping.make("episode_judge", goal="Go.", examples=exported).examples) == 7


def test_a_sheet_without_the_mark_is_compared_with_its_scores(tmp_path):
    kept = "same 1;1;0,9;2\nsame 0;0;0,2;0\nguess;1;;0,4\n"
    (tmp_path / "a.csv").write_text(f"caption;label;score;reward\n{kept}")
    with pytest.warns(UserWarning, match="corrects nothing"):
        assert corrections(tmp_path / "a.csv") == {}
    changed = "a;0;0,9;2\nb;1;0,2;0\nc;0;0,4;1\nd;1;;\n"
    (tmp_path / "a.csv").write_text(f"caption;label;score;reward\n{kept}{changed}")
    assert corrections(tmp_path / "a.csv") == {"a": False, "b": True, "c": False, "d": True}


@pytest.mark.parametrize(
    ("last", "is_caption"),
    [
        ("Total,1200", False),
        ('Grand Total,"1,200"', False),
        ("TOTAL:,5000", False),
        (",1200", False),
        ("Total,=SUM(B2:B3)", False),
        ("Total,3", True),
        (",3", True),
        ("Total darkness.,1200", True),
    ],
)
def test_a_row_of_sums_is_no_caption(tmp_path, last, is_caption):
    (tmp_path / "a.csv").write_text(f"caption,count\nYou eat.,7e+02\nYou rest.,500\n{last}\n")
    assert len(caption_files.read(tmp_path / "a.csv")) == 2 + is_caption


def test_a_row_that_only_a_spreadsheet_changed_corrects_nothing(tmp_path):
    saved = [("007", "7", 1), ("1/2", "02-Jan", 1), ("true", "TRUE", 1), ("010", "10", 0)]
    copied = [("5", "5", 1), ("5", "6", 1)]
    rows = [(now, label, caption_files.stamp(was, 1)) for was, now, label in saved + copied]
    caption_files.write(tmp_path / "a.csv", ["caption", "label", "exported"], rows)
    assert corrections(tmp_path / "a.csv") == {"10": False, "6": True}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("typed", "seen"), [("You eat", "You eat."), ("you  EAT!", "You eat."), ("7", "007")]
)
def test_a_correction_that_narrowly_misses_a_caption_is_named(typed, seen):
    Labels(corrections={typed: False}).add({"You rest.": 1, "70": 1})
    Labels(corrections={typed: False}).add({seen: 1, typed: 1})
    Labels(corrections={typed: False, seen: False}).add({seen: 1})
    snapshot = LabelStore("Eat.", Labels()).snapshot() | {"labels": {seen: 1}}
    with pytest.warns(UserWarning, match=f"{typed!r} matches no caption.* {seen!r}"):
        LabelStore("Eat.", Labels(corrections={typed: False})).restore(snapshot)
