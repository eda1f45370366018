"""What ``experiments.sweep`` does."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Annotated, Any

import optuna
from optuna.trial import FrozenTrial, TrialState
from pydantic import Field

from experiments.cli import config_files, jax_setup
from experiments.cli.command_line import split
from experiments.runs import directories, run_config
from experiments.sweep.folder import FORMAT, Folder, default_path
from experiments.sweep.search import Objective, Search
from experiments.sweep.space import Arguments, Space, as_data
from experiments.sweep.winner import Winner
from experiments.trainer import summaries
from experiments.workers import pool
from experiments.workers.worker import Worker, log_of
from shaping.utils.errors import ShapingError
from shaping.utils.progress import progress_bar
from shaping.utils.settings import Natural, Seed, Size, build, checked, schema_of

_DEFINING = ("seed", "seeds", "objective")  # with the run's settings, these identify a sweep
_CONFIRMED = "task_return", "success_rate", "coverage"
_OBJECTIVES = {
    "final": "Task return",
    "area": "Mean task return in training",
    "coverage": "Coverage",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(pool.Launcher):
    trials: Annotated[Size, Field(le=100_000)] = 32
    seeds: Annotated[Size, Field(le=64)] = 2
    seed: Seed = 1000
    objective: Objective = "final"
    prune: bool = True
    confirm: Annotated[Natural, Field(le=1024)] = 5
    at_once: Annotated[Size, Field(le=1024)] = 1
    storage: str | None = None
    out: Path | None = None


def sweep(arguments: dict[str, Any]) -> Path:
    """Run what is left of the sweep, and return its folder."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    settings, of_run = _split(config_files.included(arguments))
    from_file = of_run.keys() - arguments.keys()
    definition = of_run | {name: getattr(settings, name) for name in _DEFINING}
    folder = Folder(settings.out or default_path(definition, settings.storage), settings.storage)
    space = folder.recall(definition) or Space.of(of_run, from_file)
    with (
        settings.open(of_run) as workers,
        directories.RunDirectory(folder.path).lock(),
        contextlib.closing(folder),
    ):
        folder.recall(definition)  # another process may have started first
        print(f"Searching in {folder.path}:\n{space}", flush=True)
        search = _search(settings, folder, definition, space, workers)
        outcome = Winner.of(search.study)
        best = outcome.trial
        winner = space.suggest(optuna.trial.FixedTrial(best.params))
        config_files.write(folder.path / "best.yaml", winner)
        folder.draw(search.study, _OBJECTIVES[settings.objective])
        print(f"\n{outcome.heading}: {_line(best)}", flush=True)
        if best.user_attrs.get("task_paid") is False and not outcome.by_coverage:
            advice = " To tune for exploration, set objective=coverage."
            print(f"The task never paid in it.{advice * (settings.objective != 'coverage')}")
        counts = {s.name.lower(): search.count(s) for s in TrialState if s.is_finished()}
        summary = {"format": FORMAT, "trials": counts, "objective": settings.objective}
        summary |= outcome.summary()
        if settings.confirm:
            path = folder.path / f"trial-{best.number}-{settings.confirm}-seeds"
            fresh = {"seed": settings.seed + settings.seeds, "seeds": settings.confirm}
            summary |= {"run": path.name} | _confirm(winner | fresh, path, workers)
        directories.write_json(folder.path / "summary.json", summary)
    config = folder.path / "best.yaml"
    command = f"python -m experiments.run config={config}"
    print("Run it with:", f"api.train(config={str(config)!r})" if workers.held else command)
    print(f"Browse the study with the package optuna-dashboard: optuna-dashboard {folder.address}")
    return folder.path


def _split(arguments: Arguments) -> tuple[Settings, Arguments]:
    of_a_run = {*run_config.KEYS, "first"} - schema_of(Settings).keys()
    of_run, own = split(arguments, of_a_run)
    settings = build(Settings, own, also=sorted(of_a_run))
    checked("seed + seeds + confirm", settings.seed + settings.seeds + settings.confirm, Seed)
    return settings, as_data(of_run)


def _search(
    settings: Settings, folder: Folder, definition: Arguments, space: Space, workers: pool.Pool
) -> Search:
    def on_end(study: optuna.Study, trial: FrozenTrial) -> None:
        folder.write_trials(study)
        bar.write(_line(trial))
        bar.update()

    seeds, goal = range(settings.seed, settings.seed + settings.seeds), settings.objective
    search = Search(*folder.open(definition, space), space, seeds, goal, settings.prune, on_end)
    search.require_the_same_code()
    ended = search.count(TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
    with progress_bar("sweep", max(settings.trials, ended), "trial", initial=ended) as bar:
        search.run(workers, settings.trials, settings.at_once)
    folder.write_trials(search.study)
    return search


def _line(trial: FrozenTrial) -> str:
    if trial.state == TrialState.FAIL:
        result = f"failed ({trial.user_attrs['failure']})"
    else:
        result = "pruned" if trial.state == TrialState.PRUNED else f"{trial.value:.4g}"
    if trial.user_attrs.get("task_paid") is False:
        result += f" (never paid, coverage {trial.user_attrs['coverage']:.0f})"
    values = (
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in trial.params.items()
    )
    return f"trial {trial.number}: {result}, with {' '.join(values)}"


def _confirm(arguments: Arguments, path: Path, workers: pool.Pool) -> summaries.Summary:
    """Run the winner as ``experiments.run`` would, and return its results."""

    def fail(_: object, cause: str) -> None:
        raise ShapingError(f"The winner failed on fresh seeds. {cause} See {log_of(path)}.")

    def train(worker: Worker, _: object) -> None:
        if cause := worker.train(arguments, path):
            fail(path, cause)

    if not directories.RunDirectory(path).read_summary():
        print(f"Running it on fresh seeds. Its progress is in {log_of(path)}", flush=True)
        workers.run(iter([path]), train, fail, most=1)
    summary = directories.RunDirectory(path).read_summary() or {}
    print(summaries.report(summary))
    return {key: summary[key] for key in summary if key.startswith(_CONFIRMED)}


def command(arguments: Arguments) -> int:
    jax_setup.leave_the_gpu_to_workers()
    sweep(arguments)
    return 0
