"""One launch of a search: from its checkpoint, if any, to its summary."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
from flax.traverse_util import unflatten_dict

from agents.jax_ppo.base_agent import BasePPO
from agents.jax_ppo.binding import bind
from agents.jax_ppo.model import compiled
from agents.jax_ppo.update import init_learner
from agents.search import stored
from agents.search.genome import Genome
from agents.search.loop import Search
from agents.search.ppo_climber import Movement
from experiments.cli import jax_setup
from experiments.cli.command_line import split
from experiments.runs import directories, load_policy
from experiments.runs.directories import RunDirectory
from experiments.search import players, report
from experiments.search.plan import Plan
from experiments.trackers.csv_writer import CSVWriter
from experiments.trainer import summaries
from experiments.trainer.stopping import Interrupted, StopSignals
from experiments.workers.pool import Launcher
from shaping.storage.archives import Archive
from shaping.utils.errors import Remedy
from shaping.utils.progress import progress_bar
from shaping.utils.settings import build, checked, schema_of


def run(arguments: dict[str, Any]) -> int:
    jax_setup.configure()
    of_launcher, arguments = split(arguments, schema_of(Launcher))
    launcher, checkpoint = build(Launcher, of_launcher), None
    with contextlib.ExitStack() as held:
        if "resume" in arguments:
            directory = RunDirectory(checked("resume", arguments.pop("resume"), Path))
            accept = checked("accept_edits", arguments.pop("accept_edits", False), bool)
            plan = Plan.resumed(directory, arguments)
            held.enter_context(directory.lock())
            plan.record.require_unedited(directory.path, accept)
            checkpoint = directory.latest_checkpoint()
        else:
            out, plan = arguments.pop("out", None), Plan.new(arguments)
            fresh = directories.fresh_path("searches", arguments["env"], str(plan.settings.method))
            directory = RunDirectory(Path(out) if out else fresh)
            directories.require_unused(directory.path)
        print(f"Starting {report.title(plan.config)}, in {directory.path}", flush=True)
        session = held.enter_context(_started(plan, directory, launcher, checkpoint))
        if not checkpoint:  # only now, so that a search which cannot start leaves nothing behind
            held.enter_context(directory.lock())
            directories.require_unused(directory.path)
        return session.finish(checkpoint)


@contextlib.contextmanager
def _started(
    plan: Plan, directory: RunDirectory, launcher: Launcher, checkpoint: Archive | None
) -> Iterator["Session"]:
    config, model = plan.run, players.model_of(plan.run)
    learner = compiled(init_learner, model)(np.uint32(0))
    if checkpoint:
        blank = checkpoint.fill({"learner": learner})["learner"].weights
        genome, horizon = Genome(blank, checkpoint.arrays["scales"]), checkpoint.document["horizon"]
    else:
        genome, horizon = players.try_out(config, model)
    with config.task.make() as env:
        observations = env.observation_space, config.task.encoding(env.observation_space)
    with contextlib.ExitStack() as held:

        def start_ppo(movement: Movement) -> BasePPO:
            traced = config.settings.compiled and not movement.features()["place"].why_on_host
            settings = dataclasses.replace(config.settings, compiled=traced)
            shaped = dataclasses.replace(config, shaper=movement, settings=settings)
            agent = shaped.start_agent([settings.seed])
            return cast(BasePPO, held.enter_context(contextlib.closing(agent)))

        play = held.enter_context(players.playing(config, genome, horizon, launcher))
        search = Search(plan.settings, genome, play, observations, start_ppo, config.settings.seed)
        arrays = {"learner": learner.replace(weights=genome.blank), "scales": genome.scales}
        document = {"horizon": horizon, "shaper": bind(config.shaper, model, 1.0).document()}
        yield Session(plan, directory, search, arrays, document)


@dataclasses.dataclass
class Session:
    """``arrays`` and ``document`` are the parts of a checkpoint that never change."""

    plan: Plan
    directory: RunDirectory
    search: Search
    arrays: dict[str, Any]
    document: dict[str, Any]

    def finish(self, checkpoint: Archive | None) -> int:
        path, self._log = self.directory.path, CSVWriter(self.directory.path / "metrics.csv")
        self._log.truncate(checkpoint.document["rows"] if checkpoint else 0)
        if checkpoint:
            state = unflatten_dict(checkpoint.under("running"), "/")
            self.search.restore(state | {"elites": unflatten_dict(checkpoint.under("elites"), "/")})
        else:
            self._log.write(self.search.metrics())
            self._save()
        self.directory.write_config(self.plan.config)
        self.plan.record.begin(path)
        self.directory.summary_file.unlink(missing_ok=True)
        try:
            speed, signal = self._advance()
        except Exception as error:
            self.plan.record.end(path, error)
            error.add_note(Remedy(f"Continue the search with resume={path}"))
            raise
        self.plan.record.end(path, None)
        if signal:
            print(f"Stopped. Continue the search with resume={path}")
            return 128 + signal
        self._conclude(speed)
        return 0

    def _advance(self) -> tuple[float | None, int | None]:
        """Return the evaluations per second after the first generation, and any signal."""
        search, marks = self.search, list[tuple[int, float]]()
        budget = "steps" if search.settings.steps else "evaluations"
        total, saved = getattr(search.settings, budget), time.perf_counter()
        bar = progress_bar("search", total, budget[:-1], initial=min(search.spent[budget], total))
        with bar, StopSignals(lambda: None) as stop, contextlib.suppress(Interrupted):
            while not search.is_over and not stop.received:
                with stop.interruptible():
                    search.advance()
                self._log.write(row := search.metrics())
                status = "coverage {coverage:.1%}, best return {best_return:.4g}".format(**row)
                bar.set_postfix_str(status, refresh=False)
                bar.update(min(search.spent[budget], total) - bar.n)
                marks[1:] = [(row["evaluations"], now := time.perf_counter())]
                if stop.received or now - saved >= self.plan.run.settings.checkpoint_seconds:
                    self._save()
                    saved = now
        evaluations, seconds = np.subtract(marks[-1], marks[0]) if marks else (0, 0)
        return float(evaluations / seconds) if seconds else None, stop.received

    def _conclude(self, speed: float | None) -> None:
        self._save(best := self.search.best())
        config, directory = self.plan.run, self.directory
        summary: dict[str, Any] = {
            "format": directories.FORMAT,
            "method": self.plan.settings.method,
        }
        summary |= self.search.metrics() | {"best_policy": f"policy-{best}"}
        summary |= {"steps": summary.pop("step"), "evaluations_per_second": speed}
        summary |= {"bounds": self.search.elites.bounds.tolist()}
        summary |= summaries.evaluate(config, config.settings.seed, load_policy(directory.path))
        title, has_descriptor = report.title(self.plan.config), bool(self.plan.settings.descriptor)
        report.draw(directory, self.search.elites, title, has_descriptor)
        directories.write_json(directory.summary_file, summary)
        print(report.text(summary, directory.path))

    def _save(self, best: int | None = None) -> None:
        kept, state = self.search.elites.policies, self.search.state()
        best = int(kept.ids[kept.returns.argmax()]) if best is None else best
        progress = {"steps": self.search.spent["steps"], "rows": self._log.rows}
        arrays = self.arrays | {"elites": state.pop("elites"), "running": state}
        self._log.sync()
        self.directory.save_checkpoint(arrays, self.document | progress | {stored.POLICY: best})
        report.list_policies(self.directory.policies_file, kept)
