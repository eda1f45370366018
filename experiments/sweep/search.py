"""The main process of a sweep, which asks the study for trials and tells it their results."""

import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import optuna
from optuna.trial import TrialState

from experiments.runs import user_code
from experiments.sweep import trials, winner
from experiments.sweep.space import Arguments, Space
from experiments.sweep.trials import SPANS, Failure, Result
from experiments.workers.pool import Pool
from experiments.workers.worker import Worker
from shaping.utils.errors import ShapingError

PATIENCE = 5  # the sweep stops after this many failures, if no trial has completed
UNPRUNED_TRIALS, UNPRUNED_SPANS = 5, 4  # a sparse task shows nothing at first

Objective = Literal["final", "area", "coverage"]


class RunningTrial(NamedTuple):
    trial: optuna.Trial
    arguments: Arguments


Batch = dict[int, RunningTrial]  # by trial number


class Search:
    """Runs the trials of the study ``name`` that are still to do.

    Args:
        on_end: Called with each trial that ends, under the lock.
    """

    def __init__(
        self,
        database: Any,
        name: str,
        space: Space,
        seeds: Sequence[int],
        objective: Objective,
        prune: bool,
        on_end: Callable[[optuna.Study, optuna.trial.FrozenTrial], None],
    ) -> None:
        self._database, self._space, self._seeds = database, space, seeds
        self._objective, self._on_end, self._lock = objective, on_end, threading.RLock()
        self._failures: list[str] = []
        median = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, UNPRUNED_SPANS - 1)
        pruner = median if prune else optuna.pruners.NopPruner()
        self.study = optuna.create_study(
            storage=database,
            study_name=name,
            direction="maximize",
            pruner=pruner,
            load_if_exists=True,
        )
        if self.study.directions != [optuna.study.StudyDirection.MAXIMIZE]:
            raise ShapingError(f"The study {name} does not maximise. Choose another out=.")
        self.study.sampler = self._new_sampler()

    def require_the_same_code(self) -> None:
        """Refuse to go on if the user's code or files have changed since a trial gave a value."""
        code, inputs = self._space.code_hashes(), self._space.inputs()
        stored = self.study.user_attrs
        changed = user_code.changed(stored.get("inputs", {}), inputs)
        if stored.get("edition", code) != code:
            changed = "Your method's code"
        if changed and self.count(TrialState.COMPLETE):
            raise ShapingError(
                f"{changed} has changed, so new trials would not compare with the old. "
                "Restore it, or choose another out=."
            )
        self.study.set_user_attr("edition", code)
        self.study.set_user_attr("inputs", inputs)

    def count(self, *states: TrialState) -> int:
        return len(self.study.get_trials(deepcopy=False, states=states))

    def run(self, pool: Pool, total: int, at_once: int) -> None:
        """Go on until ``total`` trials have ended, with ``at_once`` of them on each worker."""
        left = self.study.get_trials(states=[TrialState.RUNNING])
        ended = self.count(TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
        wanted = [trial.number for trial in left] + [None] * (total - ended - len(left))
        starts = range(0, len(wanted), at_once)
        batches = self._batches(wanted[start : start + at_once] for start in starts)
        pool.run(batches, self._work, self._fail, len(starts))
        if not self.count(TrialState.COMPLETE):
            causes = [trial.user_attrs.get("failure") for trial in self.study.trials]
            raise ShapingError(
                f"All {len(causes)} trials failed. The last: {causes[-1]} "
                "Fix your code and raise trials=, or else change the settings and out=."
            )

    def _new_sampler(self) -> optuna.samplers.TPESampler:
        """A sampler that began again from one seed would repeat the earlier trials."""
        return optuna.samplers.TPESampler(seed=(self._seeds[0] + self.count(*TrialState)) % 2**32)

    def _batches(self, wanted: Iterator[list[int | None]]) -> Iterator[Batch]:
        for numbers in wanted:
            with self._lock:
                if len(self._failures) >= PATIENCE and not self.count(TrialState.COMPLETE):
                    return
                asked = [self._ask(number) for number in numbers]
            yield {each.trial.number: each for each in asked}

    def _ask(self, number: int | None) -> RunningTrial:
        """Start a trial, or restart the one of this number, which a killed sweep left running."""
        if number is None:
            firsts = list(self._space.first.values())[len(self.study.get_trials(False)) :]
            if not self.count(TrialState.WAITING):
                if firsts:
                    self.study.enqueue_trial(firsts[0])
                elif self._objective != "coverage":
                    self._follow_coverage()
            trial = self.study.ask()
        else:
            study = self._database.get_study_id_from_name(self.study.study_name)
            known = self._database.get_trial_id_from_study_id_trial_number(study, number)
            trial = optuna.Trial(self.study, known)
        return RunningTrial(trial, self._space.suggest(trial))

    def _follow_coverage(self) -> None:
        """While the task never pays and all trials tie, propose what coverage recommends."""
        finished = self.study.get_trials(states=[TrialState.COMPLETE])
        if finished[1:] and len(winner.unpaid_ties(finished)) == len(finished):
            by_coverage = optuna.create_study(direction="maximize", sampler=self._new_sampler())
            for trial in finished:
                trial.value = trial.user_attrs["coverage"]
            by_coverage.add_trials(finished)
            self._space.suggest(proposal := by_coverage.ask())
            self.study.enqueue_trial(proposal.params)

    def _work(self, worker: Worker, batch: Batch) -> None:
        self._end_repeats(batch)
        curves: dict[int, list[float]] = {number: [] for number in batch}
        arguments = {number: asked.arguments for number, asked in batch.items()}
        for number, failure in worker.call(trials.begin, arguments, self._seeds).items():
            self._end(batch, number, failure)
        by_coverage = self._objective == "coverage"
        for span in range(SPANS):
            for number, result in worker.call(trials.advance, [*batch], span, by_coverage).items():
                if isinstance(result, Failure):
                    self._end(batch, number, result)
                elif result is not None:  # the first result stands for the spans before it too
                    curves[number] += [result] * (span + 1 - len(curves[number]))
                    self._report(batch, number, span, result)
        results: dict[int, Result]
        explored = worker.call(trials.explored)
        if by_coverage:
            results = {number: explored[number].coverage for number in batch}
        elif self._objective == "area":
            results = {n: statistics.fmean(curves[n]) if curves[n] else _NO_EPISODES for n in batch}
        else:
            results = worker.call(trials.evaluate, list(batch))
        for number, value in results.items():
            self._end(batch, number, value, explored[number]._asdict())
        worker.call(trials.end)

    def _end_repeats(self, batch: Batch) -> None:
        """The same values on the same seeds would only repeat a run."""
        with self._lock:
            for earlier in self.study.get_trials(False, [TrialState.COMPLETE]):
                for number in [n for n in batch if batch[n].trial.params == earlier.params]:
                    self._end(batch, number, earlier.value, earlier.user_attrs)

    def _report(self, batch: Batch, number: int, span: int, value: float) -> None:
        with self._lock:
            trial = batch[number].trial
            if span not in self.study.get_trials(deepcopy=False)[number].intermediate_values:
                trial.report(value, span)
            if span < SPANS - 1 and trial.should_prune():
                self._end(batch, number, None)

    def _fail(self, batch: Batch, cause: str) -> None:
        for number in list(batch):
            self._end(batch, number, Failure(cause))

    def _end(self, batch: Batch, number: int, result: Result, facts: Any = ()) -> None:
        """Record a value, a failure or, for None, that the trial was pruned."""
        with self._lock:
            trial = batch.pop(number).trial
            for name, fact in dict(facts).items():
                trial.set_user_attr(name, fact)
            if isinstance(result, Failure):
                trial.set_user_attr("failure", result.cause)
                self._failures.append(result.cause)
                ended = self.study.tell(trial, state=TrialState.FAIL)
            else:
                state = TrialState.PRUNED if result is None else TrialState.COMPLETE
                ended = self.study.tell(trial, result, state)
            self._on_end(self.study, ended)


_NO_EPISODES = Failure("No episode ended in training. Raise steps, or set objective=final.")
