"""What ``experiments.benchmark`` does."""

import dataclasses
import sys
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

import matplotlib
from pydantic import Field

from experiments.benchmark import report, results
from experiments.benchmark.plan import Arguments, Job, Plan
from experiments.benchmark.suites import SUITES, of_the_user
from experiments.cli import config_files, jax_setup
from experiments.cli.command_line import split
from experiments.plots import style
from experiments.runs import directories, run_config
from experiments.workers import pool
from experiments.workers.worker import Worker
from shaping.utils.errors import ShapingError, choose
from shaping.utils.files import write_text
from shaping.utils.progress import progress_bar
from shaping.utils.settings import Seed, Size, build

_OWN = ("shaping", "task_weight")
_COMMON = ("steps", "eval_episodes", "agent", "compiled")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(pool.Launcher):
    suite: str | None = None
    size: Literal["small", "full"] = "small"
    tasks: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    seeds: Annotated[Size, Field(le=100)] | None = None
    seed: Seed | None = None
    config: Path | None = None
    reuse: Path | None = None
    out: Path | None = None


def benchmark(arguments: dict[str, Any]) -> int:
    jax_setup.leave_the_gpu_to_workers()
    settings, plan = _plan(arguments)
    out = (settings.out or Path("benchmarks", (settings.suite or "own").lower())).expanduser()
    if not (file := out / "results.csv").exists():
        directories.require_unused(out)
    sources = [settings.reuse.expanduser()] if settings.reuse else []
    reused = [row for source in sources for row in results.read(source)]
    done = {(row["arguments"], row["seed"]) for row in reused}
    for job in plan.jobs():  # refuse a bad setting now, and not after hours
        if job.seed == plan.seeds[-1] and (job.row["arguments"], job.seed) not in done:
            run_config.resolve(run_config.compose(job.arguments))
    with directories.RunDirectory(out).lock():
        stored = results.read(file) if file.exists() else []
        rows = reused + _adopted(plan, stored, done, out)
        results.write(file, results.table(rows))
        failures = _run_the_rest(plan, rows, settings, out)
        num_reused = sum((job.identity, job.seed) in done for job in plan.jobs())
        _report(plan.report(results.table(rows)), failures, num_reused, out)
    return int(bool(failures))


def _plan(arguments: Arguments) -> tuple[Settings, Plan]:
    own, rest = split(arguments, _OWN)
    common, rest = split(rest, _COMMON)
    settings = build(Settings, rest, also=[*_OWN, *_COMMON])
    if settings.config:
        own = split(config_files.read(settings.config.expanduser()), [*_OWN, "agent"])[0] | own
    if settings.suite:
        whole = Plan.of(SUITES[choose("suite", settings.suite, SUITES)][settings.size])
    elif settings.tasks:
        whole = Plan.of(of_the_user(settings.tasks, settings.methods))
    else:
        raise ShapingError(f"Set suite: one of {', '.join(SUITES)}. Or list your own tasks.")
    tasks = [choose("task", name, whole.tasks) for name in settings.tasks] or whole.tasks
    names = [choose("method", name, whole.methods) for name in settings.methods] or whole.methods
    methods = {name: whole.methods[name] for name in names}
    if own or settings.config:
        if "shaping" not in own:
            raise ShapingError(
                f"Set shaping to the method that {min(own, default='config')} is for."
            )
        own = run_config.as_data(own)
        methods[own["shaping"] + " (yours)" * (own["shaping"] in whole.methods)] = own
    chosen = {name: whole.tasks[name] for name in tasks}
    first = whole.seeds.start if settings.seed is None else settings.seed
    seeds = range(first, first + (settings.seeds or len(whole.seeds)))
    plan = Plan(chosen, methods, seeds, run_config.as_data(common))
    if own:  # this imports the user's code, which its hash needs
        run_config.resolve(run_config.compose(plan.arguments(next(iter(chosen)), [*methods][-1])))
    return settings, plan


def _adopted(plan: Plan, rows: list[Any], reused: set[tuple[str, int]], out: Path) -> list[Any]:
    """Give their present identity to older runs of this benchmark that recorded no inputs."""
    renamed = {}
    for job in plan.jobs():
        if (old := job.without_inputs) != job and (old.identity, job.seed) not in reused:
            renamed[old.identity] = job.identity
            begun, path = directories.RunDirectory(out / "runs" / old.path), out / "runs" / job.path
            if begun.path.exists() and not (begun.summary_file.exists() or path.exists()):
                path.parent.mkdir(exist_ok=True)
                begun.path.rename(path)
    return [row | {"arguments": renamed.get(row["arguments"], row["arguments"])} for row in rows]


def _run_the_rest(plan: Plan, rows: list[Any], settings: Settings, out: Path) -> list[str]:
    """Add a row for each run that has none, and return the failures."""
    jobs = {(job.row["arguments"], job.seed): job for job in plan.jobs()}
    done = {(row["arguments"], row["seed"]) for row in rows}
    left, lock = [jobs[key] for key in jobs if key not in done], threading.Lock()
    failures: list[str] = []

    def fail(job: Job, cause: str) -> None:
        failures.append(f"{job.method} on {job.task}, seed {job.seed}, failed: {cause}")
        bar.write(failures[-1], sys.stderr)
        bar.update()

    def work(worker: Worker, job: Job) -> None:
        task, path = plan.tasks[job.task], out / "runs" / job.path
        finished = directories.RunDirectory(path).summary_file.exists()
        if not finished and (cause := worker.train(job.arguments | {"seed": job.seed}, path)):
            return fail(job, cause)
        with lock:
            rows.append(job.row | results.of_run(task, path))
            results.write(out / "results.csv", results.table(rows))
        bar.update()

    print(f"{len(left)} of {len(jobs)} runs are left to do, in {out}", flush=True)
    if left:
        with settings.open() as workers, progress_bar("benchmark", len(left), "run") as bar:
            workers.run(iter(left), work, fail, len(left))
    return failures


def _report(found: report.SuiteReport, failures: list[str], num_reused: int, out: Path) -> None:
    if not found.scores:
        raise ShapingError(f"No method has a result on every task. {failures[-1]}")
    text = (
        f"Scores over all tasks, with {report.INTERVALS}:\n\n{found.overall()}\n\n"
        f"Mean score (runs that solved the task, median steps to solve):\n\n{found.by_task()}\n"
    )
    if any(task.relative for task in found.tasks.values()):
        text += "\nOn each task, the worst run scores 0 and the best run scores 1.\n"
    if failures:
        text += f"\nFailed runs, left out: {len(failures)}. The same command tries them again.\n"
    if num_reused:
        text += f"\nRuns from reuse=, which another version may have trained: {num_reused}.\n"
    write_text(out / "report.md", text)
    with matplotlib.rc_context(style.RC):
        figure, panels = style.panels(1, 2, report.TITLE)
        figure.set_figheight(max(3, 0.25 * len(found.scores)))
        found.draw(*panels)
        style.save(figure, out / "report")
    print(f"\n{text}\nResults are in {out}")
