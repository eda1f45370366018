"""Saved shapers, pretrained models and demonstrations."""

from pathlib import Path

from shaping.language import demonstrations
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
def test_a_method_keeps_its_stored_name_and_its_arrays(fetch, name, case):
    fetch("models")
    assert stored.layout(case) == {key: case[key] for key in ("kind", "arrays")}


@each_release
def test_demonstrations_are_read_as_they_were_played(fetch, folder):
    fetch("errands-v0")
    shown, played = demonstrations.read(Path("errands-v0")), stored.expected(folder, "language")
    assert {key: list(getattr(shown, key)) for key in played} == played
