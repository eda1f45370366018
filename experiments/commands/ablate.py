"""What ``experiments.ablate`` does."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from experiments.analysis import comparison, effects, groups
from experiments.cli import config_files, jax_setup
from experiments.cli.command_line import split
from experiments.plots import style, tables
from experiments.runs import directories, run_config
from experiments.trainer import launch
from experiments.workers import pool
from experiments.workers.worker import Worker, log_of
from shaping.core.combinators import Sum
from shaping.utils.errors import ShapingError
from shaping.utils.files import write_text
from shaping.utils.progress import progress_bar
from shaping.utils.settings import Seed, build, schema_of

FORMAT = 1
ALL, NONE = "all terms", "no terms"
Arguments = dict[str, Any]  # those of experiments.run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(pool.Launcher):
    seeds: Annotated[int, Field(ge=2, le=100)] = 5
    seed: Seed = 0
    out: Path | None = None


def ablate(arguments: Arguments) -> Path:
    """Train what is missing, write the report, and return its folder."""
    own, of_run = split(config_files.included(arguments), schema_of(Settings))
    settings, of_run = build(Settings, own), run_config.as_data(of_run)
    out = (settings.out or directories.fresh_path("runs", "ablate")).expanduser()
    terms, arms = _arms(of_run)
    seeds = range(settings.seed, settings.seed + settings.seeds)
    paths = {arm: [_path(out, i, arm, seed) for seed in seeds] for i, arm in enumerate(arms)}
    jobs = {
        path: arms[arm] | {"seed": seed}
        for arm in arms
        for seed, path in zip(seeds, paths[arm], strict=True)
    }
    if not paths[ALL][0].parent.exists():
        directories.require_unused(out)
    with directories.RunDirectory(out).lock():
        for path, job in jobs.items():
            launch.require_the_same(path, job)
        paths[ALL][0].parent.mkdir(parents=True, exist_ok=True)
        _train(jobs, settings, of_run)
        _report(out, terms, {arm: groups.finished(paths[arm]) for arm in arms})
    return out


def _arms(of_run: Arguments) -> tuple[list[str], dict[str, Arguments]]:
    """Return the names of the terms, and the arguments of each arm."""
    config = run_config.resolve(run_config.compose(of_run))
    members = config.shaper.members if type(config.shaper) is Sum else {}
    if not (terms := [name for name, term in members.items() if term.traits().streams]):
        raise ShapingError(
            "The reward has no terms to leave out. Set shaping to a value from shaping.combine, or "
            "to a sum such as e3b+rnd."
        )
    left_out = config.config["shaping"].get("without", [])
    # With neither terms nor the task's reward, an agent would only play at random.
    bare = split(of_run, ["shaping"])[1] | {"task_weight": config.settings.task_weight or 1}
    arms = {NONE: bare, ALL: of_run}
    for term in terms:
        arms[f"without {term}"] = of_run | {"shaping.without": [*left_out, term]}
    return terms, {
        name: {k: v for k, v in arm.items() if not _is_head_of(k, terms, name)}
        for name, arm in arms.items()
    }


def _is_head_of(key: str, terms: list[str], arm: str) -> bool:
    """Whether it sets the value head of a term that ``arm`` lacks."""
    missing = [term for term in terms if arm in (NONE, f"without {term}")]
    return any(f"{key}.".startswith(f"agent.heads.{term}.") for term in missing)


def _path(out: Path, index: int, arm: str, seed: int) -> Path:
    name = re.sub(r"\W", "-", arm, flags=re.ASCII)[:80]
    return out / "runs" / f"{index}-{name}" / f"seed-{seed}"


def _train(jobs: dict[Path, Arguments], settings: Settings, of_run: Arguments) -> None:
    left = [path for path in jobs if not directories.RunDirectory(path).read_summary()]
    print(f"{len(left)} of {len(jobs)} runs are left to do.", flush=True)

    def fail(path: Path, cause: str) -> None:
        raise ShapingError(f"A run failed. {cause} See {log_of(path)}.")

    def work(worker: Worker, path: Path) -> None:
        if cause := worker.train(jobs[path], path):
            fail(path, cause)
        bar.update()

    with settings.open(of_run) as workers, progress_bar("ablate", len(left), "run") as bar:
        workers.run(iter(left), work, fail, len(left))


def _report(out: Path, terms: list[str], arms: groups.Groups) -> None:
    returns = {arm: comparison.returns(runs) for arm, runs in arms.items()}
    means = [own.mean() for own in returns.values()]
    found = {
        term: effects.Effect.of(returns[ALL], returns[f"without {term}"], max(means) - min(means))
        for term in terms
    }
    lines = [
        [tables.code(t), e.verdict, comparison.with_interval(*e[:3])] for t, e in found.items()
    ]
    header = ["Term", "Verdict", "Effect on the task's return (95% interval)"]
    rows = comparison.rows(arms)
    parts = comparison.as_markdown(rows), tables.markdown(header, lines, 2), *effects.advice(found)
    write_text(out / "report.md", text := "\n\n".join(parts) + "\n")
    by_term = {term: effect._asdict() for term, effect in found.items()}
    tables.write_csv(out / "table.csv", pd.DataFrame([{"term": t} | by_term[t] for t in by_term]))
    with matplotlib.rc_context(style.RC):
        figure = Figure(figsize=(9, 4.6 + 0.3 * len(terms)), layout="constrained")
        grid = figure.add_gridspec(2, height_ratios=[1 + 0.3 * len(terms), 3.6])
        upper, lower = (figure.add_subfigure(grid[i]) for i in range(2))
        effects.draw(upper.subplots(), found)
        comparison.draw(axes := lower.add_subplot(title=style.BANDS), arms)
        style.legend_beside(axes)
        style.save(figure, out / "report")
    for row in rows:
        row["runs"] = [run.path.relative_to(out).as_posix() for run in arms[row["group"]]]
    directories.write_json(out / "summary.json", {"format": FORMAT, "terms": by_term, "arms": rows})
    print(f"\n{text}\nResults are in {out}")


def command(arguments: Arguments) -> int:
    jax_setup.leave_the_gpu_to_workers()
    ablate(arguments)
    return 0
