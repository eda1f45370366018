"""The folder in which a reward is designed: the model's code, and the runs that train with it.

Each step first looks for its result in ``design.json``, so running a loop again continues it.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from experiments.design import transcripts
from experiments.runs import directories, load_policy, run_config, user_code
from experiments.trainer import evaluation, launch
from shaping import registry
from shaping.judges.chat import Chat, Message, Usage
from shaping.judges.server import Server
from shaping.methods.generated_code import coder, feedback, trial
from shaping.methods.generated_code.checks import PARAMETERS, check
from shaping.methods.generated_code.program import CodeError, Program
from shaping.methods.generated_code.variables import Variables
from shaping.utils.errors import GeneratedCodeError, ShapingError
from shaping.utils.files import check_format, reading, write_text

FORMAT = 1
FUNCTIONS = {"progress_counts": "progress", "card": "reward"}


class Stopped(Exception):
    """A signal ended a run, with this exit status."""


class RewardDesignRun:
    """One design. ``arguments`` are those of ``experiments.run``, without the code.

    Attributes:
        method: ``"progress_counts"`` or ``"card"``, which may be one member of ``shaping=``.
        candidates: The code and the results of each candidate.
    """

    def __init__(self, path: Path, arguments: Mapping[str, Any], server: Server) -> None:
        self.path, self._arguments, self._server = path, dict(arguments), server
        self.file = path / "design.json"
        names = re.split(r"[+*]", registry.canonical(arguments.get("shaping", "none")))
        if len(methods := [name for name in names if name in FUNCTIONS]) != 1:
            raise ShapingError(f"Set shaping to one of {' and '.join(FUNCTIONS)}.")
        (self.method,), self.usage = methods, Usage()
        self.function = FUNCTIONS[self.method]
        self._code_key = f"shaping.{self.method}.code" if names[1:] else "shaping.code"
        if self._code_key in arguments:
            raise ShapingError("To train with code that you have, use experiments.run.")
        blank = f"def {self.function}({', '.join(PARAMETERS[self.function])}): pass"
        config = run_config.compose(self._arguments | {self._code_key: blank})
        self.config = run_config.resolve(config)
        self.shaper_defaults = run_config.shaper_defaults(config)
        settings = self.config.config["shaping"]
        self.weight = (settings[self.method] if names[1:] else settings)["weight"]
        features = jax.tree.leaves(self.config.shaper.features())
        self.state = next(f.source for f in features if isinstance(f, Variables))
        self.candidates: list[dict[str, Any]] = []
        with_resets = self.function == "progress"  # which is also called on first states
        self._samples = transcripts.random_play(self.config.task, self.state, with_resets)
        self._trial_works = False
        self._inputs = user_code.inputs(self._arguments.items())

    def brief(self, goal: str, notes: str) -> Message:
        with self.config.task.make() as env:
            example, actions = feedback.shown(self._samples[0][0]), str(env.action_space)
        return coder.brief(self.function, goal, notes, example, actions)

    @contextlib.contextmanager
    def opened(self, terms: Mapping[str, Any]) -> Iterator[None]:
        """Continue the design in the folder, if it has the same ``terms``, or start a new one."""
        self._terms = json.loads(json.dumps({**self._arguments, **terms}))
        if not self.file.exists():
            directories.require_unused(self.path)
        with directories.RunDirectory(self.path).lock():
            if self.file.exists():
                self._read()
            yield

    def code(
        self,
        number: int,
        conversation: Sequence[Message],
        attempts: int,
        episodes: Sequence[feedback.Transcript] = (),
    ) -> Program:
        """Return candidate ``number``, from 1: code that works on random play and ``episodes``."""
        if number <= len(self.candidates):
            return Program(self.candidates[number - 1]["code"], self.function)
        steps = [*self._samples, *(step for episode in episodes for step in episode.steps)]
        calls = [step[: len(PARAMETERS[self.function])] for step in steps]
        if not self._trial_works:  # otherwise every reply would cost a request and be rejected
            trial.require_working([state for state, _ in self._samples[:10]])
            self._trial_works = True
        with contextlib.closing(Chat(self._server, self.usage)) as chat:
            for _ in range(attempts):
                try:
                    reply = coder.write(chat, conversation)
                finally:
                    self.save()
                code = Program(coder.code_in(reply.text, self.function), self.function)
                if not (fault := _fault(code, calls)):
                    self.write(f"candidate-{number}.py", code.source)
                    author = {"model": self._server.model, "served_as": reply.model}
                    self.candidates.append({"candidate": number, "code": code.source, **author})
                    self.save()
                    return code
                print(f"Rejected a reply for candidate {number}: {fault!r}", flush=True)
                rejected = 1 + len(list(self.path.glob("rejected-*.txt")))
                self.write(f"rejected-{rejected}.txt", f"Rejected: {fault}\n\n{reply.text}")
        raise ShapingError(
            f"None of {attempts} replies held usable code. They are in {self.path}. Run this again "
            "for more attempts, or with a more capable model."
        )

    def train(self, number: int, **settings: Any) -> directories.RunDirectory | None:
        """Train one seed with a candidate, and note how it did. None means that its code failed."""
        candidate, name = self.candidates[number - 1], f"candidate-{number}"
        if "error" not in candidate:
            try:
                summary = self.launch(name, candidate["code"], settings | {"seeds": 1})
                self.note(number, **{key: summary[key] for key in ("success_rate", "task_return")})
                return directories.RunDirectory(self.path / name)
            except GeneratedCodeError as error:
                print(f"Candidate {number} failed in training. {error}", flush=True)
                self.note(number, error=str(error))
        return None

    def launch(self, name: str, code: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Start or continue a run, and return its summary."""
        directory = directories.RunDirectory(self.path / name)
        arguments = {**self._arguments, **settings, self._code_key: code, "out": directory.path}
        if directory.config_file.exists():
            arguments = {"resume": directory.path}
        if not directory.read_summary() and (status := launch.train(arguments)):
            raise Stopped(status)
        return directory.read_summary() or {}

    def episodes(self, policy: Path, count: int) -> list[feedback.Transcript]:
        seeds = evaluation.evaluation_seeds(self.config.settings.seed, count)
        return list(transcripts.transcribe(self.config, self.state, load_policy(policy), seeds))

    def note(self, number: int, **facts: Any) -> None:
        self.candidates[number - 1] |= facts
        self.save()

    def write(self, name: str, text: str) -> None:
        write_text(self.path / name, text.encode(errors="replace").decode())

    def save(self) -> None:
        record = {"format": FORMAT, "terms": self._terms, "candidates": self.candidates}
        record |= {"inputs": self._inputs, "usage": self.usage.snapshot()}
        directories.write_json(self.file, record)

    def _read(self) -> None:
        with reading(self.file):
            record = json.loads(self.file.read_bytes())
            check_format(self.file, int(record["format"]), FORMAT)
            terms, self.candidates = dict(record["terms"]), list(record["candidates"])
            self.usage.add(record["usage"])
            changed = user_code.changed(record.get("inputs", {}), self._inputs)
        if other := [key for key in terms | self._terms if terms.get(key) != self._terms.get(key)]:
            raise ShapingError(
                f"{self.path} holds a design with another {', '.join(other)}. Repeat its command "
                "to continue it, or choose another out=."
            )
        if (self.path / "summary.json").exists():
            return
        if changed and any("task_return" in candidate for candidate in self.candidates):
            raise ShapingError(
                f"{changed} has changed, so new candidates cannot be compared with those in "
                f"{self.path}. Restore it, or choose another out=."
            )
        for candidate in self.candidates:
            try:
                check(candidate["code"], self.function)
            except CodeError as error:  # it passed the checks of an earlier release
                candidate["error"] = f"The code cannot be used: {error}"


def _fault(code: Program, calls: Sequence[tuple[Any, ...]]) -> str:
    try:
        trial.try_out(code, calls)
    except CodeError as error:
        return str(error)
    return ""
