"""Growing the count tables anywhere in a shaper's state, between compiled calls."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from shaping.memory import tables
from shaping.memory.tables import CountTable, Slotted
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Tree

# A level is kept a third full at most. A new key then finds no place in it once in 40 million
# times at worst, and it still has its places in the other levels.
SLOTS_PER_KEY = 3
SMALLEST_LEVEL = 2**12


class Room:
    """Keeps the tables of one state large enough, while inspecting them as seldom as it can.

    Each step, and each start of episodes, may add a key for each of ``num_envs`` environments.
    """

    def __init__(self, num_envs: int) -> None:
        self._num_envs = num_envs
        self._calls_left: float = 0

    def forget(self) -> None:
        """Call this when the state is replaced."""
        self._calls_left = 0

    def reserve(self, state: Tree, calls: int) -> Tree:
        """Return ``state`` with room for ``calls`` more calls. Leading axes may index runs."""
        if self._calls_left < calls:
            left = [np.inf]

            def provide(_: str, table: CountTable) -> CountTable:
                per_call = -(-self._num_envs // table.epoch.shape[-1])
                table, spare = _with_room(table, calls * per_call)
                left.append(spare // per_call)
                return table

            state = _map_tables(provide, _fitted, state)
            self._calls_left = min(left)
        self._calls_left -= calls
        return state


def alike(states: Sequence[Tree]) -> list[Tree]:
    """Give runs of one method, whose tables grew apart, the same shapes again."""
    peers: dict[str, list[CountTable]] = {}

    def note(name: str, table: CountTable) -> CountTable:
        peers.setdefault(name, []).append(table)
        return table

    def level_with_peers(name: str, table: CountTable) -> CountTable:
        for size in max(map(_added_levels, peers[name]), key=len)[len(_added_levels(table)) :]:
            table = _with_level(table, size)
        if table.inherited is None and any(peer.inherited is not None for peer in peers[name]):
            return table.replace(inherited=np.zeros(table.tag.shape, bool))
        return table

    noted = [_map_tables(note, _fitted, state) for state in states]
    return [_map_tables(level_with_peers, _fitted, state) for state in noted]


def as_stored(template: Tree, arrays: dict[str, np.ndarray], version: int) -> Tree:
    """Give the tables of ``template`` the sizes that they have among an archive's ``arrays``.

    What format 1 lacks is added to ``arrays``.
    """

    def shaped(name: str, table: CountTable) -> CountTable:
        stamp, epoch = arrays.get(f"{name}/stamp"), arrays.get(f"{name}/epoch")
        if stamp is None or epoch is None or stamp.shape[:-1] != table.epoch.shape:
            return table
        if version == 1 and len(stamp) == 1 and (epoch == 1).all():  # as a lifelong table is
            arrays[f"{name}/inherited"] = stamp == 1
        slots = jax.ShapeDtypeStruct(stamp.shape, np.uint32)
        optional = {part: arrays.get(f"{name}/{part}") for part in ("sizes", "inherited")}
        return table.replace(tag=slots, count=slots, stamp=slots, **optional)

    return _map_tables(shaped, lambda holder: jax.eval_shape(_fitted, holder), template)


def _with_room(table: CountTable, keys: int) -> tuple[CountTable, int]:
    """Return a table that can take ``keys`` more in each row, and how many it can take."""
    last, used = map(int, _last_level(table))
    spare = last // SLOTS_PER_KEY - used
    rows, slots = table.tag.shape[-2:]
    wanted = max(4 * last, 2 * SLOTS_PER_KEY * keys, SMALLEST_LEVEL)
    allowed = tables.MAX_SLOTS // rows - slots
    size = 1 << min((wanted - 1).bit_length(), max(allowed, 1).bit_length() - 1)
    if spare >= keys + last // 16:  # with less, it would be inspected too often
        return table, spare
    if size // SLOTS_PER_KEY >= max(keys, spare + 1, last // 16):
        return _with_level(table, size), size // SLOTS_PER_KEY
    if spare >= keys:
        return table, spare
    raise ShapingError(
        f"A count table would outgrow its limit of {12 * tables.MAX_SLOTS / 2**30:.3g} GiB. It "
        "still holds all of its counts, and can be saved. Count a coarser key, or use fewer "
        "environments or shorter rollouts."
    )


def _map_tables(
    change: Callable[[str, CountTable], CountTable],
    fit: Callable[[Slotted], Slotted],
    tree: Tree,
    above: tuple[Any, ...] = (),
) -> Tree:
    """Change each table, given its name in an archive, and then ``fit`` whatever holds it."""

    def visit(path: tuple[Any, ...], node: Any) -> Any:
        path = (*above, *path)
        if isinstance(node, CountTable):
            return change(jax.tree_util.keystr(path, simple=True, separator="/"), node)
        return _map_tables(change, fit, node, path) if isinstance(node, Slotted) else node

    def stops(node: Any) -> bool:
        return isinstance(node, CountTable) or (isinstance(node, Slotted) and node is not tree)

    changed = jax.tree.map_with_path(visit, tree, is_leaf=stops)
    if not isinstance(tree, Slotted):
        return changed
    before, after = ([*map(np.shape, jax.tree.leaves(each))] for each in (tree, changed))
    return changed if before == after else fit(changed)


def _added_levels(table: CountTable) -> list[int]:
    return [] if table.sizes is None else np.asarray(table.sizes)[1:].tolist()


def _fitted(holder: Slotted) -> Slotted:
    return holder.fitted()


_last_level = jax.jit(CountTable.last_level)
_with_level = jax.jit(CountTable.with_level, static_argnums=1)
