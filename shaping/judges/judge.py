"""Judges score captions against a goal, from -1 to 1.

Above ``HELPFUL`` a caption is helpful, and below ``FORBIDDEN`` it reports what the goal forbids.
"""

import contextlib
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from shaping.judges import reports
from shaping.judges.cache import LabelCache
from shaping.judges.english import split_caption
from shaping.judges.goals import ParsedGoal
from shaping.judges.local_model import MAX_TOKENS, MEMO_SIZE, LocalModel
from shaping.utils.errors import JudgeError, first_line, require_extra
from shaping.utils.progress import progress_bar

HELPFUL, FORBIDDEN = 0.5, -0.5


class Judge:
    """Scores captions. A score of None is a failure that the judge has counted and survived.

    Attributes:
        identity: Its model and prompt, under which labels are cached; None if they cannot be.
        unversioned: Its model's name without commits, under which older labels may be cached.
        cpu_seconds: The processor time that its model has used on this machine.
        batch_size: Small, so that a caption that has become frequent does not wait long.
        timeout: The seconds that one batch of short captions may take.
    """

    identity: tuple[str, str] | None = None
    unversioned: str | None = None
    cpu_seconds = 0.0
    batch_size = 8
    timeout = 120.0

    def __call__(self, goal: str, captions: Sequence[str]) -> Sequence[float | None]:
        raise NotImplementedError

    def recall(self, goal: str, captions: Sequence[str]) -> dict[str, float]:
        """Return the scores that follow from earlier answers. Any thread may ask."""
        return {}

    def check(self, goal: str) -> None:
        """Refuse a goal that the judge cannot use, and warn of any part that it ignores."""

    def close(self) -> None:
        pass


def ask(
    judge: Judge, goal: str, captions: Sequence[str], cache: LabelCache | None = None
) -> dict[str, float]:
    """Return the scores of one batch, except those that failed. A failure is never a label."""
    cached = cache.get(captions) if cache else {}
    asked = [caption for caption in captions if caption not in cached]
    answers = zip(asked, judge(goal, asked) if asked else [], strict=True)
    scores = {caption: score for caption, score in answers if score is not None}
    for caption, score in scores.items():
        if not -1 <= score <= 1:
            raise JudgeError(
                f"The judge scored {caption!r} as {score}. Scores go from 0 to 1, or down to -1 "
                "for what is forbidden."
            )
    if cache and scores:
        cache.put(scores)
    return cached | scores


def ask_all(
    judge: Judge, goal: str, captions: Sequence[str], cache: LabelCache | None, unit: str = ""
) -> dict[str, float]:
    """``ask`` batch by batch, and retry failures once. A ``unit`` shows a progress bar."""
    scores: dict[str, float] = {}
    with progress_bar("judge", len(captions), unit, shown=bool(unit)) as bar:
        for _ in range(2):
            missing = [caption for caption in captions if caption not in scores]
            for first in range(0, len(missing), judge.batch_size):
                scores |= ask(judge, goal, missing[first : first + judge.batch_size], cache)
                bar.update(len(scores) - bar.n)
    return scores


class FunctionJudge(Judge):
    """The user's own function. Its code may change between runs, so nothing is cached."""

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


class _ExplainedError(JudgeError):
    """A failure of the model's process whose message names its own remedy."""


class LocalJudge(Judge):
    """An embedded model in a process of its own, where it cannot block the trainer's interpreter.

    The process is a plain script that speaks JSON lines. Unlike ``multiprocessing``, that neither
    forks JAX nor runs the user's script again.
    """

    def __init__(self, model: str, kind: Any = LocalModel) -> None:
        require_extra("llm", "torch", "transformers", "sentence_transformers")
        self.reading = ParsedGoal([], [], [], [])  # of the latest goal
        self._by_sentence = kind is LocalModel
        self._sentences: dict[tuple[str, str], float] = {}  # scores, by goal and restated sentence
        self._rules: dict[str, tuple[list[str], set[str]]] = {}  # by goal: events, other creatures
        self._process = subprocess.Popen(
            [sys.executable, "-m", "shaping.judges.local_worker", kind.__name__, model],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            process_group=0,  # Ctrl-C is for the trainer, which then ends this process
        )
        try:
            name, self.unversioned = self._reply()["versions"]
        except BaseException as error:
            self.close()
            if isinstance(error, JudgeError) and not isinstance(error, _ExplainedError):
                raise JudgeError(
                    f"The judge's model {model!r} could not be loaded. {error} Check its name or "
                    "folder; a model's first use needs a connection to huggingface.co."
                ) from None
            raise
        self.identity = name, kind.PROMPT

    def __call__(self, goal: str, captions: Sequence[str]) -> Sequence[float]:
        if not self._by_sentence:
            return self._ask_model(goal, captions)
        if len(self._sentences) > MEMO_SIZE:
            self._sentences = {}
        said = {(goal, reports.restated(s, goal)): s for c in captions for s in split_caption(c)}
        new = {key: sentence for key, sentence in said.items() if key not in self._sentences}
        self._sentences |= zip(new, self._ask_model(goal, list(new.values())), strict=True)
        scores = self.recall(goal, captions)
        return [scores[caption] for caption in captions]

    def recall(self, goal: str, captions: Sequence[str]) -> dict[str, float]:
        """A caption has the score of its worst forbidden sentence, or else of its best one."""
        scores = {}
        for caption in captions if self._by_sentence else ():
            with contextlib.suppress(KeyError):
                own = [0.0, *(self._known(goal, s) for s in reports.sentences(caption, goal))]
                scores[caption] = min(own) or max(own)
        return scores

    def _known(self, goal: str, sentence: str) -> float:
        """Return a score that needs no model, or raise ``KeyError``."""
        if (score := self._sentences.get((goal, sentence))) is not None:
            return score
        is_read_whole = len(sentence.encode()) < MAX_TOKENS - 2  # the ends are tokens too
        if is_read_whole and reports.is_ruled_out(sentence, *self._rules[goal]):
            return 0.0
        raise KeyError(sentence)

    def _ask_model(self, goal: str, captions: Sequence[str]) -> list[float]:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # the missing reply says how the process ended
            self._process.stdin.write(json.dumps([goal, list(captions)]).encode() + b"\n")
        reply = self._reply()
        self.reading = ParsedGoal(*reply["reading"])
        self.cpu_seconds += reply["cpu_seconds"]
        events = self.reading.actions + self.reading.forbidden
        self._rules.setdefault(goal, (events, set()))[1].update(reply["others"])
        return reply["scores"]

    def check(self, goal: str) -> None:
        self(goal, [])
        parts = ", ".join(map(repr, self.reading.background))
        if not self.reading.actions:
            unread = f" It reads {parts} as background." if parts else ""
            raise JudgeError(
                f"The goal {goal!r} has only prohibitions, so no caption could earn a bonus."
                f"{unread} Add what the agent should do, or judge whole episodes with "
                "episode_judge."
            )
        if parts:
            warnings.warn(
                f"The judge reads {parts} in the goal as background, which neither earns nor "
                'forbids. Write a wish as a command, and a prohibition with "Do not".'
            )
        if parts := ", ".join(map(repr, self.reading.doubtful)):
            warnings.warn(
                f"The judge reads {parts} in the goal as wanted, though it follows a prohibition. "
                'Give it a sentence of its own, or join it with "or" to forbid it.'
            )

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
            raise (_ExplainedError if reply["explained"] else JudgeError)(reply["error"])
        return reply
