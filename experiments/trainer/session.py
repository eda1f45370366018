"""One launch of the runner: it takes each seed from its checkpoint, if any, to its summary."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents.interface import Agent
from experiments.cli import jax_setup
from experiments.runs import directories, edits, sources
from experiments.runs.directories import RunDirectory
from experiments.runs.run_config import ResolvedConfig
from experiments.trackers.following import following
from experiments.trainer import pretraining, snapshots, summaries
from experiments.trainer.history import History
from experiments.trainer.stopping import Interrupted, StopSignals
from experiments.trainer.training import Trainer
from shaping.core.combinators import Member
from shaping.core.frozen import Learned
from shaping.storage import archives
from shaping.utils.errors import Remedy, ShapingError, first_line


class TrainingSession:
    """Trains and evaluates a run's seeds: in one program where it can, and otherwise in turn."""

    def __init__(self, config: ResolvedConfig, root: RunDirectory) -> None:
        self._config, self._settings, self._root = config, config.settings, root
        self._seed_dirs = root.members(config.settings.all_seeds)
        self._several_seeds = len(self._seed_dirs) > 1
        self._checkpoints: dict[int, archives.Archive] = {}
        self._title = directories.title(config.config)
        self._locks = contextlib.ExitStack()
        self._is_new = True
        self._trainer: Trainer | None = None
        self._failure: BaseException | None = None
        imported = config.sources.get(config.config["shaping"]["name"])
        more = [imported.config["shaping"]] if isinstance(imported, sources.StoredRun) else []
        self._record = edits.Record(config.config["env"], config.config["shaping"], *more)
        self._recorded: set[Path] = set()

    def find_checkpoints(self, lengthened: bool, accept_edits: bool = False) -> None:
        """Lock the directory of a run to resume. Seeds that never started have no config."""
        self._locks.enter_context(self._root.lock())
        self._is_new = False
        self._record.require_unedited(self._root.path, accept_edits)
        for seed, directory in self._seed_dirs.items():
            if directory.config_file.exists():
                self._locks.enter_context(directory.lock())
                self._checkpoints[seed] = directory.latest_checkpoint()
        furthest = max(self._seed_dirs, key=self._steps_of)
        done = self._steps_of(furthest)
        if self._settings.steps + self._config.agent_settings.batch_size <= done:
            if self._several_seeds:  # the summary would mix runs of different lengths
                raise ShapingError(f"Seed {furthest} is at step {done}. Set steps={done} or more.")
            if lengthened:
                raise ShapingError(f"This run is at step {done} already. Set steps above that.")

    def finish(self) -> int:
        """Do the remaining training and evaluation, and return the exit status."""
        try:
            with following(self._root.path, self._settings.tracker):
                return self._finish()
        except SystemExit as error:  # its status may well be 0
            failure = ShapingError(f"The environment or a function raised {error!r}.")
            self._note_failure(failure)
            raise failure from error
        except Exception as error:
            self._note_failure(error)
            raise
        finally:
            self._end_record()

    def close(self) -> None:
        self._locks.close()

    def _finish(self) -> int:
        if self._config.why_on_host:
            print(f"The environments run on the host: {self._config.why_on_host}.")
        first = self._seed_dirs[self._settings.seed]
        self._config = pretraining.with_models(self._config, first.path)
        for seeds in self._batches():
            if stop_signal := self._train(seeds):
                print(f"Stopped. {self._how_to_resume()}")
                return 128 + stop_signal
        each = {seed: directory.read_summary() or {} for seed, directory in self._seed_dirs.items()}
        summary = each[self._settings.seed]
        if self._several_seeds:
            summary = summaries.over_seeds(each)
            self._root.write_config(self._config.config)
            self._draw_curves(self._root.path, [d.path for d in self._seed_dirs.values()])
            directories.write_json(self._root.summary_file, summary)
        print(f"{summaries.report(summary)}\nResults are in {self._root.path}")
        return 0

    def _how_to_resume(self) -> str:
        saved = f"The run is saved at step {self._trainer.saved_step}. " if self._trainer else ""
        return f"{saved}Continue it with resume={self._root.path}"

    def _note_failure(self, error: Exception) -> None:
        self._failure = error
        if not self._is_new:
            error.add_note(Remedy(self._how_to_resume()))

    def _save_before_exit(self) -> None:
        """The main thread hangs, and the process is about to end."""
        if self._trainer:
            self._trainer.rescue()
        self._failure = self._failure or Interrupted()
        self._end_record()
        print(f"\nStopped. {self._how_to_resume()}", flush=True)

    def _end_record(self) -> None:
        for folder in self._recorded:
            with contextlib.suppress(OSError):  # the record from the launch's start then remains
                self._record.end(folder, self._failure)

    def _batches(self) -> list[list[int]]:
        """Group the unfinished seeds. Only those at the same step can share a program."""
        batches: dict[object, list[int]] = {}
        for seed in self._seed_dirs:
            if not (self._several_seeds and self._is_finished(seed)):
                at = seed in self._checkpoints, self._steps_of(seed)
                batches.setdefault(at if self._config.shares_a_program else seed, []).append(seed)
        return list(batches.values())

    def _is_finished(self, seed: int) -> bool:
        summary, settings = self._seed_dirs[seed].read_summary() or {}, self._settings
        trained = summary.get("steps") == self._steps_of(seed)
        if trained and summary.get("solved"):
            asked = self._seed_dirs[seed].read_config()["stop_at_success"]
            trained = asked == settings.stop_at_success
        else:
            trained &= self._steps_of(seed) >= settings.steps
        return trained and summary.get("eval_episodes") == settings.eval_episodes

    def _steps_of(self, seed: int) -> int:
        return int(self._checkpoints[seed].document["steps"]) if seed in self._checkpoints else 0

    def _train(self, seeds: list[int]) -> int | None:
        """Return the signal that stopped these seeds, if one did."""
        dirs, devices = [self._seed_dirs[s] for s in seeds], jax_setup.describe_devices(len(seeds))
        which = f" seed{'s' * bool(seeds[1:])} {', '.join(map(str, seeds))} of"
        print(
            f"Starting{which * self._several_seeds} {self._title} on {devices}"
            f"{', compiled' * bool(self._settings.compiled)}, in {self._root.path}",
            flush=True,
        )
        self._trainer = None
        stop = StopSignals(self._save_before_exit)
        with contextlib.ExitStack() as started:
            listening = started.enter_context(contextlib.ExitStack())  # until the agent has closed
            agent = started.enter_context(contextlib.closing(self._config.start_agent(seeds)))
            stored = [self._checkpoints[seed] for seed in seeds if seed in self._checkpoints]
            if stored:
                agent.restore(stored)
                print(f"Resuming from step {agent.steps}", flush=True)
            elif self._settings.start:
                path = sources.SourceReader(self._root.path).file(self._settings.start)
                snapshots.start_from(agent, Path(path))
            agent.prepare()
            self._claim(dirs)  # only now, so that a run which cannot start leaves nothing behind
            trainer = Trainer(agent, self._config, dirs, stored or [None] * len(seeds))
            started.callback(trainer.close)
            if not stored:
                trainer.checkpoint()  # so that every run with a config can be resumed
            self._write_configs(seeds, agent)
            self._trainer = trainer
            listening.enter_context(stop)
            try:
                trainer.train(stop)
            except Interrupted as interruption:
                self._failure = interruption
            finally:
                trainer.rescue()
        for directory, history in zip(dirs, trainer.histories, strict=True):
            self._draw_curves(directory.path, [directory.path])
            with _optional_plot("visits.png"):
                history.draw_visits(agent.steps, self._title)
        if not stop.received:
            facts = {"steps_per_second": trainer.clock.steps_per_second, "device": devices}
            facts |= {"solved": trainer.solved} if self._settings.stop_at_success else {}
            self._evaluate(seeds, agent, facts, trainer.histories)
        return stop.received

    def _claim(self, dirs: Sequence[RunDirectory]) -> None:
        if self._is_new:
            self._locks.enter_context(self._root.lock())
            directories.require_unused(self._root.path)
            self._is_new = False
        if self._several_seeds:
            self._root.write_config(self._config.config)
            self._root.summary_file.unlink(missing_ok=True)
        for directory in dirs:
            self._locks.enter_context(directory.lock())

    def _write_configs(self, seeds: Sequence[int], agent: Agent) -> None:
        for folder in {self._root.path, *(self._seed_dirs[seed].path for seed in seeds)}:
            self._record.begin(folder)
            self._recorded.add(folder)
            sources.keep(self._config.sources, folder)
        for seed in seeds:
            directory = self._seed_dirs[seed]
            pretraining.keep(self._config, directory.path)
            directory.write_config(self._config.config | {"seed": seed, "seeds": 1})
            if agent.steps < self._settings.steps:  # the old summary describes a shorter run
                directory.summary_file.unlink(missing_ok=True)

    def _evaluate(
        self, seeds: Sequence[int], agent: Agent, facts: summaries.Summary, histories: list[History]
    ) -> None:
        each = zip(seeds, agent.policies(), agent.summaries(), histories, strict=True)
        for seed, policy, of_shaper, history in each:
            config, directory = self._config, self._seed_dirs[seed]
            summary: summaries.Summary = {"format": directories.FORMAT, "steps": agent.steps}
            summary |= summaries.evaluate(config, seed, policy) | facts | of_shaper
            summary |= pretraining.reports(config) | history.diagnosis(config)
            if history.monitor.warned:
                summary["best"] = summaries.evaluate_best(config, seed, directory)
            if self._settings.snapshots:
                summary["snapshots"] = snapshots.report(config, seed, directory)
            directories.write_json(directory.summary_file, summary)
            if "labels" in summary and not self._several_seeds:
                with _optional_plot("play-0.gif"):
                    self._animate(directory)
            if learned := Member.find(config.shaper, Learned):
                from experiments.plots import reward_plots

                with _optional_plot("learned_reward.png"):
                    reward_plots.draw(config, directory.path, learned.prefix, policy, self._title)

    def _animate(self, directory: RunDirectory) -> None:
        """Show which captions the judge rewards in play, if the environment can draw itself."""
        from experiments.plots import animation
        from experiments.trainer import playback

        if playback.can_render(self._config.task):
            animation.save(playback.frames_of(directory), directory.path / "play-0.gif")

    def _draw_curves(self, folder: Path, runs: Sequence[Path]) -> None:
        from experiments.plots import curves  # a second to import, which training need not wait for

        with _optional_plot("curves.png"):
            curves.draw(folder, runs, self._title, self._config.shaper.traits().metrics)


@contextlib.contextmanager
def _optional_plot(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warnings.warn(f"{name} could not be drawn. {first_line(error)}")
