import importlib
import shutil
import sys

import pytest

from experiments.runs import edits
from shaping.utils.errors import ShapingError

FILES = {
    "edited_hints.py": '''
import edited_tools.sums
from edited_tools import scale

TABLE = {"a": 1}
TABLE["b"] = 2


def step():
    return "unrelated"


def bonus(step):
    """Pays."""
    from edited_tools.late import offset

    weight = float(open("weight.txt").read())
    return TABLE["b"] * scale(weight) + edited_tools.sums.first + offset  # all of it
''',
    "edited_tools/__init__.py": "from .scaling import *\n",
    "edited_tools/scaling.py": "def scale(x):\n    return 3 * x\n",
    "edited_tools/sums.py": "first = 4\nsecond = 5\n",
    "edited_tools/late.py": "offset = 6\n",
    "edited_maze.py": """
import gymnasium as gym

class Maze(gym.Env):
    pay = 7

    def render(self):
        return 8

gym.registry.pop("EditedMaze-v0", None)
gym.register("EditedMaze-v0", Maze, max_episode_steps=90)
""",
    "weight.txt": "0.25",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "edited_tools").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    forget()


def forget():
    for name in [name for name in sys.modules if name.startswith("edited_")]:
        del sys.modules[name]


def record():
    forget()
    importlib.import_module("edited_maze")
    method = {"name": "heuristic", "aux": "edited_hints:bonus"}
    return edits.Record({"name": "edited_maze:EditedMaze-v0"}, method)


def edit(folder, old, new):
    (name,) = (name for name in FILES if old in FILES[name])
    (folder / name).write_text(FILES[name].replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("* scale(", "/ scale(", "edited_hints:bonus"),
        ('"b"] = 2', '"b"] = -2', "edited_hints:TABLE"),
        ("3 * x", "x", "edited_tools.scaling:scale"),
        ("first = 4", "first = 0", "edited_tools.sums:first"),
        ("offset = 6", "offset = 0", "edited_tools.late:offset"),
        ("0.25", "25", "weight.txt"),
        ("pay = 7", "pay = 0", "edited_maze:Maze"),
        ("=90", "=9", "registration"),
    ],
)
def test_an_edit_of_what_a_run_reaches_is_refused_until_it_is_accepted(folder, old, new, named):
    record().end(folder, None)
    edit(folder, old, new)
    with pytest.raises(ShapingError, match=f"{named}. Undo .* accept_edits=true"):
        record().require_unedited(folder)
    with pytest.warns(UserWarning, match=named):
        record().require_unedited(folder, accept=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("old", ["Pays.", "all of it", "unrelated", "second", "8"])
def test_other_edits_are_nothing_to_a_run(folder, old):
    record().end(folder, None)
    edit(folder, old, "other")
    record().require_unedited(folder)


def test_only_what_failed_may_be_repaired(folder):
    before = record()
    with pytest.raises(AttributeError) as failure:
        sys.modules["edited_maze"].Maze.render(None).absent()
    before.end(folder, failure.value)
    edit(folder, "pay = 7", "pay = 0")
    with pytest.warns(UserWarning, match="edited_maze:Maze"):
        record().require_unedited(folder)
    edit(folder, "3 * x", "x")
    with pytest.raises(ShapingError, match=r"version of edited_tools.scaling:scale. "):
        record().require_unedited(folder)
    before.end(folder, ShapingError("The function bonus gave no usable value."))
    with pytest.warns(UserWarning, match="scale"):
        record().require_unedited(folder)


@pytest.mark.filterwarnings("error")
def test_a_file_that_the_run_writes_is_no_input(folder):
    before = record()
    edit(folder, "0.25", "1")
    before.end(folder, None)
    edit(folder, "0.25", "2")
    record().require_unedited(folder)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("name", ["weight.txt", "map.txt"])
def test_a_moved_project_is_compared_with_its_own_files(folder, monkeypatch, move, name):
    kwargs = 'kwargs={"map": __file__.replace("edited_maze.py", "map.txt")}'
    edit(folder, "max_episode_steps=90", kwargs)
    (folder / "map.txt").write_text("S.G")
    record().end(folder, None)
    moved = folder.with_name(f"{folder.name}-moved")
    move(folder, moved)
    monkeypatch.chdir(moved)
    monkeypatch.syspath_prepend(moved)
    record().require_unedited(moved)
    (moved / name).write_text("100")
    with pytest.raises(ShapingError, match=f"version of {name}. Undo"):
        record().require_unedited(moved)
    (moved / name).unlink()
    with pytest.raises(ShapingError, match=f"{name} .not found"):
        record().require_unedited(moved)
