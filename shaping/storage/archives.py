"""Archives of arrays, which run no code when they are read.

An archive is a NumPy ``.npz`` file, whose zip container checksums every member. It holds one
array for each leaf of a pytree, under the leaf's path, and one JSON document.
"""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from shaping.core import upgrades
from shaping.memory import growth
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.files import check_format, replacing
from shaping.utils.pytree import Tree

FORMAT = 2  # from 2 on, a count table may have grown, and more keys are told apart
_DOCUMENT = "document.json"


def save(path: Path, arrays: Tree, document: dict[str, Any]) -> None:
    members: dict[str, Any] = {_name(p): leaf for p, leaf in jax.tree.leaves_with_path(arrays)}
    members[_DOCUMENT] = np.frombuffer(json.dumps({"format": FORMAT} | document).encode(), np.uint8)
    with replacing(path) as file:
        np.savez_compressed(file, **members)


@dataclasses.dataclass(frozen=True)
class Archive:
    path: Path
    arrays: dict[str, np.ndarray]
    document: dict[str, Any]

    def under(self, path: str) -> dict[str, np.ndarray]:
        """Return the arrays below ``path``, by the rest of their paths."""
        prefix = f"{path}/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def fill(self, template: Tree, convert: Callable[[np.ndarray], Any] = jax.numpy.array) -> Tree:
        """Return ``template`` with the stored array in place of each leaf.

        A count table takes the size that it was stored with.
        """
        found = dict(self.arrays)
        template = growth.as_stored(template, found, self.document.get("format", FORMAT))
        template, arrays = upgrades.adapted(template, found)

        def stored(path: Any, leaf: Any) -> Any:
            array = arrays.get(_name(path))
            if array is None or array.shape != np.shape(leaf):
                raise ShapingError(
                    f"{self.path} was saved with other settings: it has no {_name(path)} of shape "
                    f"{np.shape(leaf)}. Load it with the settings that it was saved with."
                )
            return convert(self._typed_like(leaf, array, _name(path)))

        return jax.tree.map_with_path(stored, template)

    def _typed_like(self, leaf: Any, array: np.ndarray, name: str) -> np.ndarray:
        """Give ``array`` the type that compiled code expects, if that keeps its values."""
        if not isinstance(leaf, jax.Array | jax.ShapeDtypeStruct) or array.dtype == leaf.dtype:
            return array
        if array.dtype.kind in "biuf":
            with np.errstate(invalid="ignore", over="ignore"):
                typed = array.astype(leaf.dtype)
            if np.allclose(typed, array, 1e-6 * (typed.dtype.kind == "f"), 1e-30, equal_nan=True):
                return typed
        raise ShapingError(
            f"{self.path} holds {name} as {array.dtype}, which does not fit {leaf.dtype}. "
            "Load it with the code that saved it."
        )


def load(path: Path, remedy: str = "Restore it from a copy.") -> Archive:
    """Read and verify a whole archive."""
    with path.open("rb") as file:
        try:
            arrays = dict(np.load(file, allow_pickle=False))
            document = json.loads(arrays.pop(_DOCUMENT).tobytes())
            version = int(document["format"])
        except Exception as error:  # zipfile, zlib and NumPy each have their own
            cause = first_line(error).partition(":")[0]
            raise ShapingError(f"{path} is damaged ({cause}). {remedy}") from error
    check_format(path, version, FORMAT)
    return Archive(path, arrays, document)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
