"""The runs that a benchmark consists of."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from experiments.benchmark import results
from experiments.benchmark.report import SuiteReport
from experiments.benchmark.suites import Suite, Task
from experiments.cli.command_line import parse
from experiments.runs import user_code
from experiments.runs.run_config import as_data

Arguments = dict[str, Any]  # those of experiments.run


class Job(NamedTuple):
    task: str
    method: str
    seed: int
    arguments: Arguments
    identity: str

    @property
    def path(self) -> Path:
        """The run's directory, which depends on its identity."""
        digest = hashlib.blake2b(self.identity.encode(), digest_size=4)
        task, method = (re.sub(r"[^\w+-]", "_", name)[:80] for name in (self.task, self.method))
        return Path(task, f"{method}-{digest.hexdigest()}", f"seed-{self.seed}")

    @property
    def without_inputs(self) -> Self:
        """The job as older benchmarks stored it, with a hash of the method's own file only."""
        known = {key: value for key, value in json.loads(self.identity).items() if key != "inputs"}
        return self._replace(identity=results.identity(known))

    @property
    def row(self) -> dict[str, Any]:
        names = {"task": self.task, "method": self.method}
        return names | {"seed": self.seed, "arguments": self.identity}


@dataclasses.dataclass(frozen=True)
class Plan:
    """Each method on each task, with ``common`` settings on top of the task's."""

    tasks: Mapping[str, Task]
    methods: Mapping[str, Arguments]
    seeds: range
    common: Arguments = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, suite: Suite) -> Self:
        methods = {name: as_data(parse(typed.split())) for name, typed in suite.methods.items()}
        return cls(suite.tasks, methods, suite.seeds)

    def arguments(self, task: str, method: str) -> Arguments:
        return (
            as_data(parse(self.tasks[task].arguments.split())) | self.common | self.methods[method]
        )

    def identity(self, task: str, method: str) -> str:
        hashes = self._code_hashes[method] | self._task_hashes[task]
        return results.identity(self.arguments(task, method) | hashes)

    @functools.cached_property
    def _task_hashes(self) -> dict[str, Arguments]:
        found = ((name, user_code.inputs([("env", name)])) for name in self.tasks)
        return {name: {"task_inputs": sorted(own.values())} if own else {} for name, own in found}

    @functools.cached_property
    def _code_hashes(self) -> dict[str, Arguments]:
        """Read once, so that an edit while the benchmark runs does not orphan its results."""
        hashes = {}
        for method, own in self.methods.items():
            inputs = user_code.inputs((self.common | own).items(), user_code.method_files(own))
            found = {"edition": user_code.code_hash(own), "inputs": sorted(inputs.values())}
            hashes[method] = {name: value for name, value in found.items() if value}
        return hashes

    def jobs(self) -> Iterator[Job]:
        """A method's seeds follow each other, since they share a compiled program."""
        for task in self.tasks:
            for method in self.methods:
                run = self.arguments(task, method), self.identity(task, method)
                yield from (Job(task, method, seed, *run) for seed in self.seeds)

    def report(self, known: pd.DataFrame) -> SuiteReport:
        def runs(task: str, method: str) -> pd.DataFrame:
            ours = known["arguments"] == self.identity(task, method)
            return known[ours & known["seed"].isin(self.seeds)].sort_values("seed")

        def scaled(name: str, task: Task) -> Task:
            seen = pd.concat(runs(name, method)[task.measure] for method in self.methods)
            low, high = seen.min(), seen.max()
            return task._replace(low=low, high=high if high > low else low + 1)

        tasks = {name: scaled(name, t) if t.relative else t for name, t in self.tasks.items()}
        return SuiteReport(tasks, {m: {t: runs(t, m) for t in tasks} for m in self.methods})
