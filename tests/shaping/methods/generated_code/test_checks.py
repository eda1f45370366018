import subprocess

import numpy as np
import pytest

import shaping
from shaping.methods.generated_code import coder, trial
from shaping.methods.generated_code.program import CodeError, Program
from shaping.methods.generated_code.trial import try_out

CALLS = [({"obs": np.array([3.0, 4.0])}, 1)]
FINE = '''\
import math
import numpy as np
from typing import Dict, Tuple

SCALE = 2


def _length(x: np.ndarray) -> float:
    return np.linalg.norm(x)


def reward(state: Dict, action) -> Tuple[float, Dict]:
    """Annotations, helpers and comprehensions are all allowed."""
    parts = {f"part {i}": SCALE * x for i, x in enumerate(state["obs"]) if x > 3}
    state["obs"][0] = 0
    return _length(state["obs"]) + math.sqrt(state["obs"].sum()) + action, parts
'''


def reward(body):
    return Program(f"def reward(state, action):\n    {body}\n", "reward")


def test_allowed_code_gives_the_same_in_its_trial_and_in_training_and_changes_no_state():
    code = Program(FINE, "reward")
    assert try_out(code, CALLS) == [[7.0, {"part 1": 8.0}]] == [list(code(*CALLS[0]))]
    assert CALLS[0][0]["obs"][0] == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import os", "'import os' is not allowed"),
        ("from numpy import load", "'from numpy import load' is not allowed"),
        ("open('notes.txt', 'w')", "the name 'open'"),
        ("eval('1')", "the name 'eval'"),
        ("print(state)", "the name 'print'"),
        ("np.save('x', 1)", "the attribute 'save'"),
        ("np.random.rand()", "the attribute 'rand'"),
        ("state.__class__", "the attribute '__class__'"),
        ("math.pi = 3", "the attribute 'pi'"),
        ("while True: pass", "line 2: `while`"),
        ("global steps", "`global`"),
        ("return (", "not Python"),
        ("return " + "1+" * 20_000, "longer than"),
    ],
)
def test_forbidden_code_is_never_started(monkeypatch, body, message):
    monkeypatch.delattr(subprocess, "run")
    with pytest.raises(CodeError, match=message):
        try_out(reward(body), CALLS)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return state['key'], {}", "line 2: KeyError: 'key'"),
        ("return reward(state, action)", "RecursionError"),
        ("return np.ones(2**29).sum(), {}", "MemoryError"),
        ("return 1.0", "must return a number, and a dict"),
        ("return state['obs'], {}", "in the place of one number"),
        ("return '1', {}", "in the place of one number"),
        ("return 0, {'a': math.nan}", "must be finite"),
        ("seen.append(1); return len(seen), {}\nseen = []", "must remember nothing"),
    ],
)
def test_broken_code_fails_its_trial(body, message):
    with pytest.raises(CodeError, match=message):
        try_out(reward(body), CALLS)


def test_looping_code_runs_out_of_time(monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 1.0)
    with pytest.raises(CodeError, match="took over 1 s"):
        try_out(reward("return sum(range(10**15)), {}"), CALLS)


def test_the_trial_has_none_of_the_users_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setattr(trial, "check", lambda *_: None)
    (_, names), *_ = try_out(reward("import os; return 0, dict.fromkeys(os.environ, 0)"), CALLS)
    assert "PYTHONPATH" in names
    assert not {"OPENAI_API_KEY", "HOME"} & set(names)


@pytest.mark.parametrize("saved", [FINE.encode(), FINE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "def a.py").write_bytes(saved)
    assert shaping.make("card", code=str(tmp_path / "def a.py")).code == FINE


@pytest.mark.parametrize(
    ("saved", "message"),
    [(FINE.encode("utf-16"), "UTF-8"), (b"def progress(state): pass", r"reward\(state, action\)")],
)
def test_a_file_that_will_not_do_is_explained(tmp_path, saved, message):
    (tmp_path / "a.py").write_bytes(saved)
    with pytest.raises(shaping.ShapingError, match=message):
        shaping.make("card", code=tmp_path / "a.py")


def test_stored_code_is_never_taken_for_a_path():
    code = "def  reward (state, action):\n    return 0, {}\n"
    assert shaping.make("card", code=code).code == code


def test_the_last_block_that_defines_the_function_is_taken():
    draft, last = "```python\ndef reward(a): 1\n```\n", "  ```py\n  def reward(a): 2\n  ```\n"
    reply = f"First:\n{draft}Better:\n{last}Use it so:\n```\nreward(3)\n```"
    assert coder.code_in(reply, "reward") == "def reward(a): 2\n"
    assert coder.code_in("def reward(a): 3", "reward") == "def reward(a): 3\n"
