"""What a sweep, a benchmark or a design watches, so as not to mix results."""

import json

import pytest

from experiments.benchmark import command as benchmark
from experiments.benchmark.plan import Plan
from experiments.benchmark.suites import Task
from experiments.runs import user_code
from experiments.sweep.space import Space

FILES = {
    "my_mazes/__init__.py": "register('Maze-v0', entry_point='my_mazes.maze:Maze')",
    "my_mazes/maze.py": "import numpy, shaping\nfrom . import walls",
    "my_mazes/walls.py": "",
    "my_hints.py": "def phi(obs):\n    from my_units import METRE",
    "my_units.py": "",
    "unused.py": "",
    "map.txt": "",
    "teacher/checkpoints/step-1.npz": "",
}
SETTINGS = {"env": "my_mazes:Maze-v0", "env.map": "map.txt", "shaping.goal": "Be unused:x"}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    ("edited", "named"),
    [
        ("my_mazes/walls.py", "The module my_mazes.walls"),
        ("my_units.py", "The module my_units"),
        ("map.txt", "map.txt"),
        ("teacher/checkpoints/step-2.npz", "run:teacher"),
        ("teacher/log.txt", None),
        ("unused.py", None),
    ],
)
def test_a_change_to_what_any_trial_may_use_is_named(tmp_path, edited, named):
    space = Space({"a": SETTINGS}, {"a": {"shaping.phi": "choice(my_hints:phi,run:teacher)"}}, {})
    before = space.inputs()
    (tmp_path / edited).write_text("CHANGED = 1")
    assert user_code.changed(before, space.inputs()) == named
    assert not any("numpy" in name or "shaping" in name for name in before)


def test_a_benchmark_adopts_runs_without_inputs_once_and_then_tells_them_apart(tmp_path):
    def plan():
        own = {"shaping": "potential", "shaping.phi": "run:teacher"}
        return Plan({"A": Task("env=A")}, {"mine": own}, range(2))

    first, second = plan().jobs()
    assert "inputs" not in json.loads(first.without_inputs.identity)
    (tmp_path / "runs" / second.without_inputs.path).mkdir(parents=True)
    rows = benchmark._adopted(plan(), [first.without_inputs.row], set(), tmp_path)
    assert rows == [first.row]
    assert (tmp_path / "runs" / second.path).exists()
    (tmp_path / "teacher/checkpoints/step-1.npz").write_text("trained further")
    assert benchmark._adopted(plan(), rows, set(), tmp_path) == rows != [next(plan().jobs()).row]
