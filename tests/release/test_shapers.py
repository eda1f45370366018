"""Saved shapers, pretrained models and demonstrations."""

import json
from pathlib import Path

import numpy as np

from shaping.core import upgrades
from shaping.storage import archives, demonstrations
from tests.release import stored
from tests.release.checks import assert_holds, close_to, each, each_release


@each("shapers")
def test_a_saved_shaper_opens_whole_and_pays_and_learns_as_it_did(fetch, name, case):
    fetch(f"shapers/{name}.npz", "models")
    with stored.wrapped(case) as env:
        env.shaper.load(f"shapers/{name}.npz")
        assert env.shaper.steps == len(stored.LESSON)
        assert_holds(env.shaper.summary(), case["summary"])
        assert stored.play(env, stored.TRIAL) == close_to(case["paid"])


@each("layouts")
def test_a_method_keeps_its_stored_name_and_has_a_place_for_each_array(fetch, folder, name, case):
    fetch("models")
    method, state = stored.blank(case)
    assert upgrades.identifies(case["kind"], method)
    arrays = {key: _zeros(text) for key, text in case["arrays"].items()}
    version = int(folder.name.removeprefix("format-"))
    filled = archives.Archive(Path(name), arrays, {"format": version}).fill(state, np.asarray)
    assert case["arrays"].items() <= stored.layout(method, filled)["arrays"].items()


@each_release
def test_demonstrations_are_read_as_they_were_played(fetch, folder):
    fetch("errands-v0")
    shown, played = demonstrations.read(Path("errands-v0")), stored.expected(folder, "language")
    assert {key: list(getattr(shown, key)) for key in played} == played


def _zeros(text):
    """Make the array that a text such as ``uint32[2, 8]`` describes."""
    dtype, bracket, shape = text.partition("[")
    return np.zeros(json.loads(bracket + shape), dtype)
