"""Judges score captions against a goal, from 0 to 1. Above ``HELPFUL``, a caption is helpful."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from shaping.errors import JudgeError, first_line, require_extra
from shaping.llm.local_model import PROMPT, model_names

HELPFUL = 0.5


class Judge(Protocol):
    """Scores captions.

    Attributes:
        identity: Its model and prompt, under which labels are cached; None if they cannot be.
        cpu_seconds: The processor time that its model has spent on scoring.
    """

    identity: tuple[str, str] | None
    cpu_seconds: float

    def __call__(self, goal: str, captions: Sequence[str]) -> Sequence[float]: ...

    def close(self) -> None: ...


def start_judge(judge: str | Callable[[str, str], float]) -> Judge:
    """Start the model of this name, or adopt a function of a goal and a caption."""
    return LocalJudge(judge) if isinstance(judge, str) else FunctionJudge(judge)


def ask(judge: Judge, goal: str, captions: Sequence[str]) -> dict[str, float]:
    """Return each caption's score. Anything but a number from 0 to 1 is a failure, not a label."""
    scores = dict(zip(captions, judge(goal, captions) if captions else [], strict=True))
    for caption, score in scores.items():
        if not 0 <= score <= 1:
            raise JudgeError(f"The judge scored {caption!r} as {score}. Scores go from 0 to 1.")
    return scores


class FunctionJudge:
    """The user's own function. Its code may change between runs, so nothing is cached."""

    identity: tuple[str, str] | None = None
    cpu_seconds = 0.0

    def __init__(self, function: Callable[[str, str], float]) -> None:
        self._function = function

    def __call__(self, goal: str, captions: Sequence[str]) -> Sequence[float]:
        try:
            return [float(self._function(goal, caption)) for caption in captions]
        except Exception as error:
            name = getattr(self._function, "__qualname__", self._function)
            raise JudgeError(
                f"The function {name} gave no score ({first_line(error)}). "
                "It must map a goal and a caption to a number from 0 to 1."
            ) from error

    def close(self) -> None:
        pass


class LocalJudge:
    """A ``LocalModel`` in a process of its own, where it cannot hold the trainer's interpreter.

    The process is a plain script that speaks JSON lines. Unlike ``multiprocessing``, that neither
    forks JAX nor runs the user's script again.
    """

    def __init__(self, model: str) -> None:
        require_extra("llm", "torch", "transformers")
        self.identity: tuple[str, str] | None = (
            "+".join(map(_name_with_version, model_names(model))),
            PROMPT,
        )
        self.cpu_seconds = 0.0
        self.actions: list[str] = []  # how the latest goal was read
        self._process = subprocess.Popen(
            [sys.executable, "-m", "shaping.llm.local_worker", model],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            process_group=0,  # Ctrl-C is for the trainer, which then ends this process
        )
        try:
            self._reply()
        except BaseException as error:
            self.close()
            if isinstance(error, JudgeError):
                raise JudgeError(
                    f"The judge's model {model!r} could not be loaded. {error} Check its name or "
                    "folder; a model's first use needs a connection to huggingface.co."
                ) from None
            raise

    def __call__(self, goal: str, captions: Sequence[str]) -> Sequence[float]:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # the missing reply says how the process ended
            self._process.stdin.write(json.dumps([goal, list(captions)]).encode() + b"\n")
        reply = self._reply()
        self.actions = reply["actions"]
        self.cpu_seconds += reply["cpu_seconds"]
        return reply["scores"]

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def _reply(self) -> Any:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            raise JudgeError(f"The model's process ended with status {self._process.wait()}.")
        reply = json.loads(line)
        if "error" in reply:
            raise JudgeError(reply["error"])
        return reply


def _name_with_version(model: str) -> str:
    """A folder's name says nothing of its weights, so add its place and its latest change."""
    folder = Path(model)
    if not folder.is_dir():
        return model
    changed = max((file.stat().st_mtime_ns for file in folder.iterdir()), default=0)
    return f"{folder.resolve()}@{changed}"
