"""Programs that follow a release's manual, and the names that it documents."""

import importlib
import re
import shlex
from pathlib import Path

import gymnasium as gym
import pytest

import shaping
from experiments.cli import config_files, console
from experiments.cli.command_line import parse
from experiments.runs import run_config
from shaping.storage import demonstrations
from tests import manual, test_docs
from tests.release import stored
from tests.release.checks import each_release


def blocks(folder, language):
    frozen = stored.expected(folder, "manual")
    return [(block["page"], block["code"]) for block in frozen if block["language"] == language]


def lines(folder):
    return [
        (page, words)
        for page, block in blocks(folder, "console")
        for line in block.replace("\\\n", " ").splitlines()
        if (words := shlex.split(line, comments=True))
    ]


SNIPPETS = [
    pytest.param(code, id=f"{folder.name}-{page}")
    for folder in stored.FOLDERS
    for page, code in blocks(folder, "python")
]
COMMANDS = [
    pytest.param(folder, words[2], parse(words[3:]), id=f"{folder.name}-{page}:{words[2]}")
    for folder in stored.FOLDERS
    for page, words in lines(folder)
    if words[:2] == ["python", "-m"]
]
# What test_docs.py runs with no mark, and so in the same `make test`, need not be run twice.
RUN_TODAY = {case.values[0] for case in test_docs.SNIPPETS if not case.marks}
RESOLVED_TODAY = [
    case.values[1]
    for case in test_docs.COMMANDS
    if not case.marks and not test_docs.OF_THE_READER.search(str(case.values[1]))
]
# Files of the reader's that the commands name, and the stored ones that stand in for them.
STAND_INS = {
    "my_pkg.tasks:Maze-v0": "hallway:Hallway-v0",
    "my_pkg:Climb-v0": "hallway:Errand-v0",
    "run:runs/a": "run:runs/barfi",
    "runs/curious": "runs/host",
    "captions.csv": "labels/captions.csv",
    "put-next-v0": "errands-v0",
    "~/.minari/datasets/clips-v0": "errands-v0",
    "designs/a/best.py": str(manual.ROOT / "docs/examples/key_corridor_progress.py"),
}


@each_release
def test_the_frozen_manual_has_code_of_each_kind(folder):
    assert all(blocks(folder, language) for language in ("python", "py", "console"))


@pytest.mark.parametrize("code", [case for case in SNIPPETS if case.values[0] not in RUN_TODAY])
def test_a_snippet_that_left_the_manual_still_runs(code):
    test_docs.test_each_snippet_runs(code)


@each_release
def test_the_first_snippet_runs_and_pays(folder):
    """This one runs even while today's manual holds every snippet."""
    exec(blocks(folder, "python")[0][1], names := {})
    assert any(stored.play(names["env"], "22"))


@each_release
def test_the_snippets_that_need_files_run_on_stored_ones(folder, fetch, monkeypatch):
    import minari

    fetch("runs/eager", "errands-v0")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    texts = [f"errand {i}" for i in range(len(stored.expected(folder, "language")["lengths"]))]
    names = {"gym": gym, "shaping": shaping, "minari": minari, "descriptions": texts}
    for _, code in blocks(folder, "py"):
        code = code.replace("clips-v0", "errands-v0").replace("runs/a", "runs/eager")
        exec(re.sub(r"minigrid:[\w-]+", "hallway:Errand-v0", code), names)
    assert demonstrations.read(Path("errands-v0")).instructions == texts
    assert any(stored.play(names["env"], stored.TRIAL))


@pytest.mark.parametrize(("folder", "module", "arguments"), COMMANDS)
def test_a_command_takes_the_settings_shown(folder, module, arguments, fetch, monkeypatch):
    command = importlib.import_module(module.replace("paper_figs", "paper_figs.__main__"))
    usage = command.main.usage
    assert {key.partition(".")[0] for key in arguments} <= {*re.findall(r"\b(\w+)[.=]", usage)}
    if module != "experiments.run" or "resume" in arguments or arguments in RESOLVED_TODAY:
        return
    chosen = {k: STAND_INS.get(v, v) if isinstance(v, str) else v for k, v in arguments.items()}
    chosen.pop("out", None)
    fetch("runs/barfi", "runs/host", "labels/captions.csv", "errands-v0", "sweeps")
    if "config" in chosen:
        chosen["config"] = str(*Path("sweeps").glob("*/best.yaml"))
    Path("frontier.py").write_text(dict(blocks(folder, "python"))["writing-a-method.md"])
    monkeypatch.syspath_prepend(Path.cwd())
    run_config.resolve(run_config.compose(config_files.included(chosen)))


@each_release
def test_the_manuals_targets_extras_and_files_are_there(folder):
    makefile, project = (
        (manual.ROOT / name).read_text() for name in ("Makefile", "pyproject.toml")
    )
    for target in ("run", "test", "test-slow", "lint", "docs"):
        assert re.search(rf"^{target}:", makefile, re.MULTILINE)
    text = "".join(code for _, code in blocks(folder, "console"))
    for extra in re.findall(r'pip install "\.\[(\w+)\]"', text):
        assert re.search(rf"^{extra} = ", project, re.MULTILINE)
    for path in ("experiments/configs/env", "paper_figs/data", *re.findall(r"=(docs/\S+)", text)):
        assert (manual.ROOT / path).exists()


def test_documented_commands_stay():
    names = "run play sweep benchmark audit judge labels record design demonstrate speed"
    for name in names.split():
        assert name in console.COMMANDS
        assert callable(importlib.import_module(f"experiments.{name}").main)


@each_release
def test_documented_names_stay_with_their_parameters_and_fields(folder):
    for name, before in stored.expected(folder, "signatures").items():
        now = stored.parameters(name)
        assert [*now][: len(before["positional"])] == before["positional"], name
        assert {*before["keywords"]} <= now.keys(), name


@each_release
def test_documented_attributes_stay(fetch):
    fetch()
    shaper = shaping.make("count+first_visit", count={"key": "cell"})
    with shaping.wrap(stored.hallway(), shaper) as env:
        env.reset(seed=0)
        info = env.step(1)[-1]
        assert (info["task_reward"], {*info["shaping"]}) == (0, {"count", "first_visit"})
        assert {"save", "load", "freeze", "summary", "metrics"} <= {*dir(env.shaper)}
        count = env.shaper.method.members["count"]
        assert (count.replace(weight=2).weight, count.inner.key) == (2, "cell")
    report = shaping.audit(
        gym.make("hallway:Hallway-v0", view="cell"), "none", gamma=0.9, samples=99
    )
    assert {"ok", "exact", "findings", "measures", "save"} <= {*dir(report)}
