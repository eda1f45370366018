"""What the host does for a shaper, wherever its state lives: serve it, check it and save it."""

import warnings
from typing import Any

import jax
import numpy as np

from shaping import storage
from shaping.contract import Metrics, Service, Shaper, Spec, State, Streams
from shaping.errors import ShapingError


class Steward:
    """A shaper, fitted to ``spec``, and its service.

    Attributes:
        steps: Transitions scored so far.
        metrics: What the latest update reported.
    """

    def __init__(self, shaper: Shaper, spec: Spec) -> None:
        if unmet := shaper.needs - spec.offers:
            raise ShapingError(
                f"This method needs the learner's {' and '.join(sorted(unmet))}, which are not "
                "available here. Train it with experiments.run and an agent that offers them."
            )
        self.method = shaper.bind(spec)
        for path, leaf in jax.tree.leaves_with_path(self.method):
            if not (isinstance(leaf, int | float) or hasattr(leaf, "dtype")):
                raise ShapingError(
                    f"The shaper's setting {jax.tree_util.keystr(path)} is no number. "
                    "Declare it with shaping.static."
                )
        self.steps = 0
        self.metrics: Metrics = {}
        self._warned = False
        self.service = Service()

    def start_service(self, seed: int) -> None:
        self.service = self.method.start_service(seed)

    def summary(self) -> dict[str, Any]:
        """Return the method's closing report, such as ONI's most rewarded captions."""
        return self.service.summary()

    def close(self) -> None:
        self.service.close()

    def document(self) -> dict[str, Any]:
        """Return what is saved beside the shared state."""
        return {"steps": self.steps, "method": self.method.kind, "service": self.service.snapshot()}

    def recover(self, archive: storage.Archive, state: State) -> State:
        """Continue from ``archive``; return ``state`` with the shared part that it holds."""
        document = archive.document["shaper"]
        if document["method"] != self.method.kind:
            raise ShapingError(
                f"{archive.path} holds the method {document['method']}, not {self.method.kind}. "
                "Load it into the method that saved it."
            )
        shared = archive.fill({"shaper": state.shared})["shaper"]
        self.service.restore(document["service"])
        self.steps = document["steps"]
        return state.replace(shared=shared)

    def check_rewards(self, streams: Streams) -> None:
        """Stop at the first reward that is not finite, among those of the coming steps."""
        for name, reward in streams.items():
            check_finite(f"The reward stream {name!r}", reward, self.steps + 1)

    def check_metrics(self, metrics: Metrics) -> Metrics:
        """Check and keep what the method reported."""
        self.metrics = {name: float(value) for name, value in metrics.items()}
        for name, value in self.metrics.items():
            check_finite(f"The shaper's {name}", value, self.steps)
            if name.endswith("overflows") and value and not self._warned:
                self._warned = True
                warnings.warn(
                    f"A count table is full ({name}), so some new keys count as seen. "
                    "Raise the shaper's capacity, or count a coarser key.",
                    stacklevel=2,
                )
        return self.metrics


def check_finite(what: str, values: Any, first_step: int) -> None:
    """Stop at a NaN or an infinity. ``values`` holds one number a step, from ``first_step``."""
    finite = np.isfinite(values)
    if not finite.all():
        index = int(np.argmin(finite))
        raise ShapingError(
            f"{what} is {np.ravel(values)[index]} at step {first_step + index}. Check the "
            "environment's rewards and observations, the weights and the learning rate."
        )
