"""Labels that were paid for: the cache, a run's own, and an exported sheet."""

import io
import json
import subprocess
import types
from pathlib import Path

import pandas as pd

import shaping
from shaping.judges import goals, judge, model_files
from tests.release import stored
from tests.release.checks import assert_holds, close_to, each, each_release


class IdleWorker(io.RawIOBase):
    """Stands in for the process of a model, which takes long to load. It notes what it is asked."""

    def __init__(self, model, asked):
        self.stdin = self.stdout = self
        self._replies, self._asked = [{"versions": model_files.versions(model)}], asked

    def write(self, line):
        goal, captions = json.loads(line)
        self._asked += captions
        reading = goals.read_goal(goal, lambda word: True)
        reply = {"scores": [1] * len(captions), "reading": reading, "others": [], "cpu_seconds": 0}
        self._replies.append(reply)

    def readline(self):
        return json.dumps(self._replies.pop(0)).encode() + b"\n"

    def kill(self):
        pass


@each("labels")
def test_no_cached_label_is_asked_for_again(fetch, server, name, case, monkeypatch):
    asked = []
    processes = types.SimpleNamespace(**vars(subprocess))
    processes.Popen = lambda command, **_: IdleWorker(command[-1], asked)
    monkeypatch.setattr(judge, "subprocess", processes)
    fetch("labels")
    with stored.wrapped(case, server.url) as env:
        paid = stored.play(env, stored.LESSON)
        assert env.shaper.summary()["labels"]
    assert asked + server.asked == []
    assert paid == close_to(case["paid"])


@each_release
def test_a_runs_labels_are_exported_as_they_were(fetch, folder):
    fetch("runs/oni")
    assert stored.command(["labels", "run=runs/oni", "out=sheet.csv"]) == 0
    assert_holds(*(pd.read_csv(place / "sheet.csv").to_dict("list") for place in (Path(), folder)))


@each_release
def test_a_label_that_was_changed_in_a_sheet_corrects_the_judge(fetch):
    fetch("sheet.csv")
    sheet = Path("sheet.csv")
    sheet.write_text(sheet.read_text().replace('study.",0', 'study.",1'))
    settings = {"goal": "Enter.", "judge": lambda goal, caption: 0, "synchronous": True}
    oni = shaping.make("oni", corrections=sheet, **settings)
    with shaping.wrap(stored.hallway(), oni, update_every=stored.UPDATE_EVERY) as env:
        stored.play(env, "1111" * 4)
        hall, study, kitchen, _ = stored.play(env, "1111")
    assert hall == study > kitchen == 0  # the hall was corrected before the export
