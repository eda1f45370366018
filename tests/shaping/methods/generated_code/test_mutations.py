"""Generated code remembers nothing, and its trial works on any system."""

import os
import subprocess
import sys

import pytest

import shaping
from shaping.methods.generated_code import program, trial
from shaping.methods.generated_code.program import CodeError, Program

HEAD = "def reward(state, action):\n"
PAID = "    return 1, {}\n"
# Which list is changed depends on the state, so reading the code does not show it.
HIDDEN = f"LISTS = [[]]\n{HEAD}    LISTS[action].append(1)\n    return len(LISTS[0]), {{}}\n"


@pytest.mark.parametrize(
    "code",
    [
        f"seen = set()\n{HEAD}    if state == 99: seen.add(state)\n{PAID}",
        f"seen = {{'best': [0]}}\n{HEAD}    seen['best'][0] += 1\n{PAID}",
        f"seen = np.zeros(1)\n{HEAD}    np.add(seen, 1, out=seen)\n{PAID}",
        f"seen = (n for n in range(9))\n{HEAD}    next(seen)\n{PAID}",
        f"all_seen = []\n{HEAD}    seen = all_seen\n    seen.append(1)\n{PAID}",
        f"old = []\ndef mark(seen): seen.append(1)\n{HEAD}    mark(old)\n{PAID}",
        f"def mark(x, seen=[]): seen.append(x)\n{HEAD}    mark(state)\n{PAID}",
        f"def reward(state, action, *, seen={{}}):\n    seen[state] = 1\n{PAID}",
        f"def new():\n    seen = []\n    return lambda: seen.append(1)\nmark = new()\n{HEAD}{PAID}",
        f"{HEAD}    reward.seen = 1\n{PAID}",
    ],
)
def test_code_that_keeps_a_memory_is_refused_with_the_name_of_it(code):
    with pytest.raises(shaping.ShapingError, match=r"line \d: .*'seen'"):
        shaping.make("card", code=code)


@pytest.mark.parametrize(
    "code",
    [
        f"T = {{}}\nfor i in range(3): T[i] = i\n{HEAD}    return T[1], {{}}\n",
        f"T = []\ndef put(x): T.append(x)\nput(1)\n{HEAD}    return T[0], {{}}\n",
        f"T = {{'a': 0}}\n{HEAD}    t = dict(T)\n    t['a'] += 1\n    return t['a'], t\n",
        f"T = [0]\n{HEAD}    t = T[:]\n    t.append(1)\n    return t.pop(), {{}}\n",
        f"t = 0\n{HEAD}    t = []\n    def put(): t.append(1)\n    put()\n    return t[0], {{}}\n",
        f"import numpy as np\nT = np.zeros(1)\n{HEAD}    return np.append(T, 1).sum(), {{}}\n",
    ],
)
def test_tables_and_the_lists_of_one_call_are_no_memory(code):
    reward = Program(shaping.make("card", code=code).code, "reward")
    assert [reward(0, 0)[0] for _ in range(2)] == [1, 1]


def test_a_memory_that_reading_misses_is_empty_in_training_and_fails_the_trial():
    code = Program(HIDDEN, "reward")
    assert [code(0, 0)[0] for _ in range(3)] == [1, 1, 1]
    with pytest.raises(CodeError, match="must remember nothing"):
        trial.try_out(code, [(0, 0)])


def test_a_limit_that_the_system_lacks_or_refuses_is_left_out(monkeypatch):
    resource, limited = pytest.importorskip("resource"), []

    def as_on_macos(which, _):
        if which == resource.RLIMIT_AS:
            raise ValueError("current limit exceeds maximum limit")
        limited.append(which)

    monkeypatch.setattr(resource, "setrlimit", as_on_macos)
    program._limit(RLIMIT_AS=1, RLIMIT_CPU=1)
    monkeypatch.setitem(sys.modules, "resource", None)
    program._limit(RLIMIT_FSIZE=0)
    assert limited == [resource.RLIMIT_CPU]
    assert not hasattr(program, "resource")


def test_the_trial_gets_the_loaders_path_and_its_own_death_is_not_blamed_on_the_code(monkeypatch):
    def die(command, env, **_):
        return subprocess.CompletedProcess(command, 127, b"", env["LD_LIBRARY_PATH"].encode())

    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/python/lib")
    monkeypatch.setattr(subprocess, "run", die)
    with pytest.raises(shaping.ShapingError, match=r"cannot be tried out.*127. /opt/python/lib"):
        trial.require_working([0])


@pytest.mark.parametrize("chosen", [None, "true"])
def test_importing_leaves_room_on_the_gpu_unless_the_user_chose(monkeypatch, chosen):
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": chosen} if chosen else {}
    monkeypatch.setattr(os, "environ", variables)
    exec(shaping.__loader__.get_code("shaping"), {})
    assert variables == {"XLA_PYTHON_CLIENT_PREALLOCATE": chosen or "false"}
