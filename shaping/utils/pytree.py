"""The base of pytrees whose class decides what compiled code does."""

import dataclasses
from typing import Any, TypeAlias

import jax
from flax import struct

Array: TypeAlias = Any  # of JAX in compiled code, of NumPy on the host
Tree: TypeAlias = Any  # any pytree of arrays


class PyTreeDataclass(struct.PyTreeNode):
    """A ``PyTreeNode`` that JAX tells apart from those of other classes.

    JAX 0.10 compares registered dataclasses by their fields alone. Its cache of compiled functions
    then now and again answers one class's call with the program of another.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        dataclasses.dataclass(frozen=True, **options)(cls)
        fields = {f.name: f.metadata.get("pytree_node", True) for f in dataclasses.fields(cls)}
        data, fixed = ([name for name in fields if fields[name] == kind] for kind in (True, False))
        keys, names = [*map(jax.tree_util.GetAttrKey, data)], data + fixed

        def flatten(node: PyTreeDataclass) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(node, name) for name in data], tuple(getattr(node, n) for n in fixed)

        def with_keys(node: PyTreeDataclass) -> tuple[list[Any], tuple[Any, ...]]:
            children, rest = flatten(node)
            return list(zip(keys, children, strict=True)), rest

        def unflatten(rest: tuple[Any, ...], children: Any) -> PyTreeDataclass:
            return cls(**dict(zip(names, [*children, *rest], strict=True)))

        jax.tree_util.register_pytree_with_keys(cls, with_keys, unflatten, flatten)
