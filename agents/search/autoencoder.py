"""The descriptor of TAXONS and STAX (Paolo et al., 2020 and 2021), learned as the search goes."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from shaping.nn.networks import MLP
from shaping.nn.optimize import minimize
from shaping.utils.pytree import Tree

LATENT, HIDDEN = 10, 64
CHUNK = 1000  # evaluations by which the gap between two trainings grows
UPDATES, BATCH = 300, 64
ROWS = 512  # views in one compiled call


class _Network(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the codes, and the errors of the reconstructions."""
        code = MLP((HIDDEN,), name="encoder")(x, LATENT)
        return code, ((MLP((HIDDEN,), name="decoder")(code, x.shape[1]) - x) ** 2).mean(axis=1)


class Autoencoder:
    """Each entry of a view is measured in the range that it has had, so units do not matter."""

    def __init__(self, views: np.ndarray, seed: int) -> None:
        params = jax.jit(_Network().init)(jax.random.key(seed), views[:1])
        self._own = {"params": params, "seed": seed, "trainings": 0, "wait": 0}
        self.learn_if_due(views, 0)

    def codes(self, views: np.ndarray) -> np.ndarray:
        return self._through(views, _codes)

    def surprise(self, views: np.ndarray) -> np.ndarray:
        return self._through(views, _errors)

    def learn_if_due(self, views: np.ndarray, evaluations: int) -> None:
        own = self._own
        own["wait"] -= evaluations
        if own["wait"] > 0:
            return
        own["trainings"] += 1
        own["wait"] = CHUNK * own["trainings"]
        own["mean"], span = views.mean(axis=0), np.ptp(views, axis=0)
        own["span"] = np.where(span > 0, span, 1)
        if views.shape[1] > 100:  # in an image, a pixel that has hardly changed is no finer a ruler
            own["span"] = np.full_like(span, own["span"].max())
        random = np.random.default_rng([own["seed"], own["trainings"]])
        rows = random.integers(len(views), size=(UPDATES, BATCH))
        own["params"] = _trained(own["params"], self._scaled(views)[rows])

    def state(self) -> Tree:
        return self._own

    def restore(self, state: Mapping[str, Any]) -> None:
        self._own = dict(state)

    def _scaled(self, views: np.ndarray) -> np.ndarray:
        return np.asarray((views - self._own["mean"]) / self._own["span"], np.float32)

    def _through(self, views: np.ndarray, function: Any) -> np.ndarray:
        size = ROWS * (len(views) // ROWS + 1)
        padded = np.pad(self._scaled(views), [(0, size - len(views)), (0, 0)])
        parts = [function(self._own["params"], part) for part in np.split(padded, size // ROWS)]
        return np.concatenate(parts)[: len(views)]


@jax.jit
def _codes(params: Tree, views: jax.Array) -> Any:
    return _Network().apply(params, views)[0]


@jax.jit
def _errors(params: Tree, views: jax.Array) -> Any:
    return _Network().apply(params, views)[1]


@jax.jit
def _trained(params: Tree, batches: jax.Array) -> Tree:
    def loss(params: Tree, views: jax.Array) -> jax.Array:
        return jnp.mean(_errors(params, views))

    adam = optax.adam(1e-3)
    return minimize(loss, adam, (params, adam.init(params)), batches)[0][0]
