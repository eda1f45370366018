"""A stable-baselines3 algorithm in the runner, shaped as its users do it: by ``shaping.wrap``."""

import collections
import contextlib
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import shaping
from agents.episodes import Episode, cell_of, describe_episode, episode_metrics, means
from agents.interface import TRAINING_SEEDS, Policy, Snapshot, Trace
from agents.sb3 import checkpoints, models
from agents.sb3.learner_env import LearnerEnv
from agents.sb3.settings import SB3Settings
from shaping.core.contract import Metrics, Shaper
from shaping.core.discounting import grown
from shaping.runtime.bound_shaper import check_finite
from shaping.sb3 import ShapingCallback, recompute_in_replay
from shaping.sb3.discount import set_discount
from shaping.storage.archives import Archive
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.spaces import stack
from shaping.wrappers.step_shaper import StepShaper


class SB3Agent:
    """An ``Agent`` for one seed.

    Args:
        envs: A ``VecEnv`` with the ``encoding`` of its raw observations. The agent closes it.
    """

    def __init__(
        self, settings: SB3Settings, envs: Any, shaper: Shaper, task_weight: float, seed: int
    ) -> None:
        self.steps, self.observation_space = 0, envs.encoding.space
        self._settings, self._seed, self._encoding = settings, seed, envs.flat
        with contextlib.ExitStack() as resources:
            resources.callback(envs.close)
            self._envs = shaping.wrap(
                envs, shaper, gamma=settings.gamma, task_weight=task_weight, seed=seed
            )
            resources.callback(self._envs.shaper.close)
            self._model = models.build(settings, self._envs, seed)
            if settings.off_policy:
                recompute_in_replay(self._model, settings.values["n_steps"])
            self._resources = resources.pop_all()
        self._tally = _Tally(self._envs.step_shaper)
        self._reseed()

    def prepare(self) -> None:
        self._envs.shaper.prepare()

    def iterate(self, total_steps: int) -> list[Metrics]:
        model, size = self._model, self._settings.batch_size
        values, growth = self._settings.values, {}
        if values["initial_gamma"] is not None:
            progress = self.steps / (values["gamma_steps"] or total_steps)
            growth["gamma"] = grown(values["initial_gamma"], values["gamma"], progress)
            set_discount(model, growth["gamma"])
        self._tally.begin(until=self.steps + size)
        try:
            # Schedules run over all the steps that `learn` is given, so it gets the whole run's.
            remaining = max(total_steps - self.steps, size)
            with contextlib.suppress(_Pause):
                model.learn(remaining, self._tally, log_interval=None, reset_num_timesteps=False)
        except BaseException as error:
            model.num_timesteps = self.steps
            if not _is_torchs_refusal(error):
                raise
            raise ShapingError(  # torch's distributions refuse a NaN before any loss is logged
                f"The agent failed after step {self.steps}. {first_line(error)} Check the "
                "environment's rewards and observations, the weights and the learning rate."
            ) from error
        self.steps = model.num_timesteps
        logged = model.logger.name_to_value
        learned = {f"sb3/{k[6:]}": float(v) for k, v in logged.items() if k.startswith("train/")}
        if not np.isfinite(learned.get("sb3/explained_variance", 0)):  # of constant returns
            del learned["sb3/explained_variance"]
        for name, value in learned.items():
            check_finite(f"The agent's {name}", value, self.steps)
        shaper = {f"shaping/{name}": value for name, value in self._envs.shaper.metrics.items()}
        return [self._tally.metrics() | learned | shaper | growth]

    def traces(self) -> list[Trace]:
        return [stack(self._tally.traces)]

    def start_from(self, archive: Archive) -> None:
        checkpoints.restore_policy(self._model, archive)

    def snapshots(self) -> list[Snapshot]:
        (arrays, document), shaper = checkpoints.snapshot(self._model), self._envs.shaper
        document["num_timesteps"] = self.steps  # an iteration that was cut short is done again
        progress = {"steps": self.steps, "model": document, "shaper": shaper.document()}
        return [Snapshot(arrays | {"shaper": shaper.state.shared}, progress)]

    def restore(self, archives: Sequence[Archive]) -> None:
        """Continue from a checkpoint, with its replay buffer and with new episodes."""
        (archive,), shaper = archives, self._envs.shaper
        checkpoints.restore(self._model, archive)
        shaper.state = shaper.recover(archive, shaper.state)
        shaper.steps = self.steps = archive.document["steps"]
        self._reseed()

    def policies(self) -> list[Policy]:
        return [models.ModelPolicy(self._settings, self._model, self._encoding)]

    def summaries(self) -> list[dict[str, Any]]:
        return [self._envs.shaper.summary()]

    def close(self) -> None:
        self._resources.close()

    def _reseed(self) -> None:
        """Seed the sampling and the environments, which take the numbers from this one on."""
        rng = np.random.default_rng([self._seed, self.steps])
        self._model.set_random_seed(int(rng.integers(TRAINING_SEEDS - self._settings.num_envs)))


def load_policy(settings: SB3Settings, envs: Any, archive: Archive) -> models.ModelPolicy:
    with contextlib.closing(envs):
        model = models.build(
            settings, envs, None, **({"buffer_size": 1} if settings.off_policy else {})
        )
    checkpoints.restore_networks(model, archive)
    return models.ModelPolicy(settings, model, envs.flat)


def _is_torchs_refusal(error: BaseException) -> bool:
    """Whether the agent raised it, and not the environment or a function of the user's."""
    modules = [
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    return type(error) is ValueError and LearnerEnv.__module__ not in modules


class _Pause(Exception):
    """Leaves ``learn`` between an update and the next rollout. Returning False loses a step."""


class _Tally(ShapingCallback):
    """Sums up one iteration, and ends it."""

    def __init__(self, shaper: StepShaper) -> None:
        super().__init__()
        self._shaper = shaper

    def begin(self, until: int) -> None:
        self._until, self._steps = until, 0
        self.traces: list[Trace] = []
        self._ended: list[Episode] = []
        self._rewards: dict[str, float] = collections.defaultdict(float)

    def metrics(self) -> Metrics:
        rewards = {f"reward/{name}": total / self._steps for name, total in self._rewards.items()}
        return episode_metrics(len(self._ended), means(self._ended)) | rewards

    def on_episode(self, episode: dict[str, float], info: Mapping[str, Any]) -> None:
        self._ended.append(describe_episode(episode["task_return"], episode["length"], info))

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._until:
            raise _Pause

    def _on_step(self) -> bool:
        infos, model = self.locals["infos"], self.model
        lengths = getattr(getattr(model, "replay_buffer", None), "ep_length", None)
        if lengths is not None and not lengths.any():  # HER can sample only whole episodes
            model.learning_starts = max(model.learning_starts, model.num_timesteps)
        self.traces.append(Trace.of(self._shaper.latest[0], np.array([*map(cell_of, infos)])))
        for info in infos:
            self._steps += 1
            task, bonuses = info["task_reward"], info["shaping"]
            total = sum(bonuses.values(), self._task_weight * task)
            for name, reward in {"task": task, **bonuses, "total": total}.items():
                self._rewards[name] += reward
        return super()._on_step()
