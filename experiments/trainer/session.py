"""One launch of the runner: from where each seed stands, to its summary."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents.interface import Agent
from experiments.cli import jax_setup
from experiments.cli.command_line import GROUPS
from experiments.runs import directories, edits, sources
from experiments.runs.run_config import ResolvedConfig
from experiments.trainer import pretraining, snapshots, summaries
from experiments.trainer.stopping import Interrupted, Stop
from experiments.trainer.training import Trainer
from shaping.core.combinators import Member
from shaping.core.frozen import Learned
from shaping.storage import archives
from shaping.storage.archives import Archive
from shaping.utils.errors import Remedy, ShapingError, first_line


class TrainingSession:
    """Trains and evaluates the seeds of ``plan``: in one program where it can, or else in turn."""

    def __init__(self, plan: ResolvedConfig, directory: directories.RunDirectory) -> None:
        self._plan, self._directory = plan, directory
        self._members = directory.members(plan.settings.all_seeds)
        self._checkpoints: dict[int, Archive] = {}
        self._title = " ".join(f"{group}={plan.config[group]['name']}" for group in GROUPS)
        self._locks = contextlib.ExitStack()
        self._is_new = True
        self._trainer: Trainer | None = None
        self._failure: BaseException | None = None
        imported = plan.sources.get(plan.config["shaping"]["name"])
        more = [imported.config["shaping"]] if isinstance(imported, sources.StoredRun) else []
        self._record = edits.Record(plan.config["env"], plan.config["shaping"], *more)
        self._recorded: set[Path] = set()

    def find_checkpoints(self, lengthened: bool, accept_edits: bool = False) -> None:
        """Take over a directory that holds this run. Seeds that never started have no config."""
        self._locks.enter_context(self._directory.lock())
        self._is_new = False
        self._record.require_unedited(self._directory.path, accept_edits)
        for seed, member in self._members.items():
            if member.config_file.exists():
                self._locks.enter_context(member.lock())
                self._checkpoints[seed] = member.latest_checkpoint()
        furthest = max(self._members, key=self._steps_of)
        done = self._steps_of(furthest)
        if self._plan.settings.steps + self._plan.agent_settings.batch_size <= done:
            if len(self._members) > 1:  # or else the summary would mix runs of different lengths
                raise ShapingError(f"Seed {furthest} is at step {done}. Set steps={done} or more.")
            if lengthened:
                raise ShapingError(f"This run is at step {done} already. Set steps above that.")

    def finish(self) -> int:
        """Do what remains, and return the exit status."""
        try:
            return self._finish()
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit):  # whose status may well be 0
                refusal = ShapingError(f"The environment or a function raised {error!r}.")
                raise self._noted(refusal) from error
            self._noted(error)
            raise
        finally:
            self._end_record()

    def _finish(self) -> int:
        if self._plan.why_on_host:
            print(f"The environments run on the host: {self._plan.why_on_host}.")
        self._plan = pretraining.with_models(self._plan, next(iter(self._members.values())).path)
        for seeds in self._batches():
            if stop_signal := self._train(seeds):
                print(f"Stopped and saved at step {self._whereabouts}")
                return 128 + stop_signal
        each = {seed: member.read_summary() or {} for seed, member in self._members.items()}
        summary = each[self._plan.settings.seed]
        if len(each) > 1:
            summary = summaries.over_seeds(each)
            self._directory.write_config(self._plan.config)
            self._draw(self._directory, list(self._members.values()))
            directories.write_json(self._directory.summary_file, summary)
        print(f"{summaries.report(summary)}\nResults are in {self._directory.path}")
        return 0

    def close(self) -> None:
        self._locks.close()

    @property
    def _whereabouts(self) -> str:
        step = self._trainer.saved_step if self._trainer else 0
        return f"{step}. Continue it with resume={self._directory.path}"

    def _noted(self, error: Exception) -> Exception:
        self._failure = error
        if self._trainer:
            error.add_note(Remedy(f"The run is saved at step {self._whereabouts}"))
        elif not self._is_new:
            error.add_note(Remedy(f"Continue it with resume={self._directory.path}"))
        return error

    def _save_and_leave(self) -> None:
        """The main thread hangs, and the process is about to end."""
        if self._trainer:
            self._trainer.rescue()
        self._failure = self._failure or Interrupted()
        self._end_record()
        print(f"\nStopped and saved at step {self._whereabouts}", flush=True)

    def _end_record(self) -> None:
        for folder in self._recorded:
            with contextlib.suppress(OSError):  # what the launch began with then stands
                self._record.end(folder, self._failure)

    def _batches(self) -> list[list[int]]:
        """Group the unfinished seeds. Only those that stand at one step can share a program."""
        batches: dict[object, list[int]] = {}
        for seed in self._members:
            if len(self._members) == 1 or not self._is_finished(seed):
                place = seed in self._checkpoints, self._steps_of(seed)
                batches.setdefault(place if self._plan.shares_a_program else seed, []).append(seed)
        return list(batches.values())

    def _is_finished(self, seed: int) -> bool:
        summary, settings = self._members[seed].read_summary() or {}, self._plan.settings
        trained = summary.get("steps") == self._steps_of(seed)
        if trained and summary.get("solved"):
            asked = self._members[seed].read_config()["stop_at_success"]
            trained = asked == settings.stop_at_success
        else:
            trained &= self._steps_of(seed) >= settings.steps
        return trained and summary.get("eval_episodes") == settings.eval_episodes

    def _steps_of(self, seed: int) -> int:
        return int(self._checkpoints[seed].document["steps"]) if seed in self._checkpoints else 0

    def _train(self, seeds: list[int]) -> int | None:
        """Return the signal that stopped these seeds, if one did."""
        members, devices = [self._members[s] for s in seeds], jax_setup.describe_devices(len(seeds))
        which = f" seed{'s' * bool(seeds[1:])} {', '.join(map(str, seeds))} of"
        print(
            f"Starting{which * (len(self._members) > 1)} {self._title} on {devices}"
            f"{', compiled' * bool(self._plan.settings.compiled)}, in {self._directory.path}",
            flush=True,
        )
        self._trainer = None
        stop = Stop(self._save_and_leave)
        with contextlib.ExitStack() as started:
            listening = started.enter_context(contextlib.ExitStack())  # until the agent has closed
            agent = started.enter_context(contextlib.closing(self._plan.start_agent(seeds)))
            stored = [self._checkpoints[seed] for seed in seeds if seed in self._checkpoints]
            if stored:
                agent.restore(stored)
                print(f"Resuming from step {agent.steps}", flush=True)
            elif self._plan.settings.start:
                path = sources.SourceReader(self._directory.path).file(self._plan.settings.start)
                self._start_from(agent, Path(path))
            agent.prepare()
            self._claim(members)  # only now, so that a run which cannot start leaves nothing behind
            documents = [archive.document for archive in stored] or [{}] * len(seeds)
            trainer = Trainer(agent, self._plan, members, documents)
            started.callback(trainer.close)
            if not stored:
                trainer.checkpoint()  # so that every run with a config can be resumed
            self._write_configs(seeds, agent)
            self._trainer = trainer
            listening.enter_context(stop)
            try:
                trainer.train(stop)
            except Interrupted as interruption:
                trainer.rescue()
                self._failure = interruption
            except BaseException:
                trainer.rescue()
                raise
        for member, visits in zip(members, trainer.visits, strict=True):
            self._draw(member, [member])
            with _only_a_picture("visits.png"):
                visits.draw(member.path, agent.steps, self._title)
        if not stop.received:
            facts = {"steps_per_second": trainer.clock.steps_per_second, "device": devices}
            facts |= {"solved": trainer.solved} if self._plan.settings.stop_at_success else {}
            self._evaluate(seeds, agent, facts, [best.watch.warned for best in trainer.bests])
        return stop.received

    def _start_from(self, agent: Agent, path: Path) -> None:
        archive = archives.load(path)
        try:
            agent.start_from(archive)
        except ShapingError as error:
            raise ShapingError(
                f"The policy in {path} does not fit this run. Use the agent and the network that "
                "saved it, on a task with the same observations and actions."
            ) from error
        print(f"Starting from the policy in {path}", flush=True)

    def _claim(self, members: Sequence[directories.RunDirectory]) -> None:
        if self._is_new:
            self._locks.enter_context(self._directory.lock())
            directories.require_unused(self._directory.path)
            self._is_new = False
        if len(self._members) > 1:
            self._directory.write_config(self._plan.config)
            self._directory.summary_file.unlink(missing_ok=True)
        for member in members:
            self._locks.enter_context(member.lock())

    def _write_configs(self, seeds: Sequence[int], agent: Agent) -> None:
        for folder in {self._directory.path, *(self._members[seed].path for seed in seeds)}:
            self._record.begin(folder)
            self._recorded.add(folder)
            sources.keep(self._plan.sources, folder)
        for seed in seeds:
            pretraining.keep(self._plan, self._members[seed].path)
            self._members[seed].write_config(self._plan.config | {"seed": seed, "seeds": 1})
            if agent.steps < self._plan.settings.steps:  # it would describe a shorter run
                self._members[seed].summary_file.unlink(missing_ok=True)

    def _evaluate(
        self, seeds: Sequence[int], agent: Agent, facts: summaries.Summary, diverged: list[bool]
    ) -> None:
        each = zip(seeds, agent.policies(), agent.summaries(), diverged, strict=True)
        for seed, policy, closing, warned in each:
            summary: summaries.Summary = {"format": directories.FORMAT, "steps": agent.steps}
            summary |= summaries.evaluate(self._plan, seed, policy) | facts | closing
            summary |= pretraining.reports(self._plan)
            if warned:
                summary["best"] = summaries.evaluate_best(self._plan, seed, self._members[seed])
            if self._plan.settings.snapshots:
                summary["snapshots"] = snapshots.report(self._plan, seed, self._members[seed])
            directories.write_json(self._members[seed].summary_file, summary)
            if Member.find(self._plan.shaper, Learned):
                from experiments.plots import reward_plots

                with _only_a_picture("learned_reward.png"):
                    reward_plots.draw(self._plan, self._members[seed], policy, self._title)

    def _draw(
        self, directory: directories.RunDirectory, members: Sequence[directories.RunDirectory]
    ) -> None:
        from experiments.plots import curves  # a second to import, which training need not wait for

        with _only_a_picture("curves.png"):
            paths, metrics = [m.path for m in members], self._plan.shaper.traits().metrics
            curves.draw(directory.path, paths, self._title, metrics)


@contextlib.contextmanager
def _only_a_picture(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warnings.warn(f"{name} could not be drawn. {first_line(error)}", stacklevel=1)
