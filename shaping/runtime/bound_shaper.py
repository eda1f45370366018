"""What the host does for a shaper, wherever its state lives: serve it, check it and save it."""

import copy
import sys
import warnings
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from shaping.core import upgrades
from shaping.core.contract import Metrics, Service, Shaper, Spec, State, Streams
from shaping.core.discounting import bind_checked
from shaping.storage import archives
from shaping.utils.errors import ShapingError, first_line

MAX_REWARD = 1e15
EXPORT = (
    "A bi-level method learns from the gradients of agent=ppo, which are not available here. Train "
    "with that, and then use the reward frozen: shaping=run:DIR, or in Python "
    "shaping.wrap(env, experiments.runs.load_reward(DIR))."
)


class BoundShaper:
    """A shaper, fitted to ``spec``, and its service.

    Attributes:
        steps: Transitions scored so far.
        metrics: What the latest update reported.
    """

    def __init__(self, shaper: Shaper, spec: Spec) -> None:
        if "gradients" in (unmet := shaper.traits().needs - spec.offers):
            raise ShapingError(EXPORT)
        if unmet:
            raise ShapingError(
                f"This method needs the agent's {' and '.join(sorted(unmet))}, which are not "
                "available here. Train it with experiments.run and agent=ppo."
            )
        self.method = bind_checked(shaper, spec)
        for path, leaf in jax.tree.leaves_with_path(self.method):
            if not (isinstance(leaf, int | float) or hasattr(leaf, "dtype")):
                raise ShapingError(
                    f"The shaper's setting {jax.tree_util.keystr(path)} is not a number. "
                    "Declare it with shaping.static."
                )
        self.steps = 0
        self.metrics: Metrics = {}
        self._warned: set[str] = set()
        self.service = Service()
        self._service_seed: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Threads and processes cannot be copied, so a copy starts a service of its own."""
        return vars(self) | {"service": self._service_memory()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._restart_service(*attributes["service"])

    def start_service(self, seed: int) -> None:
        self.service, self._service_seed = self.method.start_service(seed), seed

    def summary(self) -> dict[str, Any]:
        """Return the method's closing report, such as ONI's most rewarded captions."""
        notes = list(self._notes().values())
        return self.service.summary() | ({"notes": notes} if notes else {})

    def close(self) -> None:
        self.service.close()

    def document(self) -> dict[str, Any]:
        """Return what is saved beside the shared state."""
        method = self.method.traits().stored_as
        return {"steps": self.steps, "method": method, "service": self.service.snapshot()}

    def recover(self, archive: archives.Archive, state: State) -> State:
        """Continue from ``archive``; return ``state`` with the shared part that it holds.

        If that fails, nothing has changed.
        """
        if not isinstance(document := archive.document.get("shaper"), dict):
            raise ShapingError(
                f"{archive.path} holds no shaper. Name a file from shaper.save, or a checkpoint."
            )
        if not upgrades.identifies(document["method"], self.method):
            raise ShapingError(
                f"{archive.path} holds the method {document['method']}, not "
                f"{self.method.traits().stored_as}. Load it into the method that saved it."
            )
        shared = archive.fill({"shaper": state.shared})["shaper"]
        before = self._service_memory()
        try:
            steps = document["steps"]
            self.service.restore(document["service"])
        except BaseException as error:
            if self._service_memory() != before:
                self.service.close()
                self._restart_service(*before)
            if isinstance(error, LookupError | TypeError):
                raise ShapingError(
                    f"{archive.path} is damaged ({first_line(error)}). Restore it from a copy."
                ) from error
            raise
        self.steps = steps
        return state.replace(shared=shared)

    def check_rewards(self, streams: Streams) -> None:
        """Stop at the first reward ``[..., B]`` that is not finite, or too large."""
        for name, reward in streams.items():
            check_finite(f"The reward stream {name!r}", reward, self.steps + 1)
            if (size := np.abs(reward).max(initial=0)) > MAX_REWARD:
                raise ShapingError(
                    f"The reward stream {name!r} reaches {size:.3g}, which would overflow the "
                    "agent's value loss. Scale down that reward or its heuristic."
                )

    def check_metrics(self, metrics: Metrics, step: int | None = None) -> Metrics:
        """Check and keep what the method reported at ``step``, by default the present one."""
        numbers = {name: float(value) for name, value in metrics.items()}
        for name, value in numbers.items():
            check_finite(f"The shaper's {name}", value, step or self.steps)
        self.metrics = numbers
        for name, metric in self.method.traits().metrics.items():
            if metric.warning and numbers.get(name) and name not in self._warned:
                self._warned.add(name)
                warnings.warn(metric.warning.replace("{}", name), stacklevel=2)
        for name, note in self._notes().items():
            if name not in self._warned:
                self._warned.add(name)
                tqdm.write(note, sys.stderr)
        return self.metrics

    def _notes(self) -> dict[str, str]:
        return {
            name: metric.note.format(self.metrics[name])
            for name, metric in self.method.traits().metrics.items()
            if metric.note and self.metrics.get(name)
        }

    def _service_memory(self) -> tuple[Any, Any]:
        return copy.deepcopy((self.service.snapshot(), self.service.episodes()))

    def _restart_service(self, snapshot: Any, episodes: Any) -> None:
        self.service = Service()
        if self._service_seed is not None:
            self.start_service(self._service_seed)
            self.service.restore(snapshot)
            self.service.resume_episodes(episodes)


def check_finite(what: str, values: Any, first_step: int) -> None:
    """Stop at a NaN or an infinity. ``values`` is one, or ``[..., B]`` from ``first_step``."""
    finite = np.isfinite(values)
    if not finite.all():
        index = int(np.argmin(finite))
        where = f", in environment {index % finite.shape[-1]}" if finite.ndim else ""
        raise ShapingError(
            f"{what} is {np.ravel(values)[index]} at step {first_step + index}{where}. Check the "
            "environment's rewards and observations, the weights and the learning rate."
        )
