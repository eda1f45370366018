from collections import Counter

import jax
import numpy as np
import pytest

from shaping import ShapingError
from shaping.memory.hashing import digest
from shaping.memory.tables import CountTable


@pytest.mark.parametrize("rows", [1, 32])
def test_counts_equal_a_dictionary(rows):
    rng = np.random.default_rng(0)
    table, add = CountTable.create(256, rows), jax.jit(CountTable.add)
    truth = [Counter() for _ in range(rows)]
    for _ in range(100):
        items, mask = rng.integers(100, size=32), rng.random(32) < 0.8
        table, visits = add(table, np.array([digest(item) for item in items]), mask)
        for i in np.flatnonzero(mask):
            truth[i % rows][items[i]] += 1
        expected = [truth[i % rows][items[i]] for i in np.flatnonzero(mask)]
        assert np.asarray(visits)[mask].tolist() == expected
        cleared = rng.random(rows) < 0.05
        table = table.clear(cleared)
        truth = [Counter() if clear else kept for clear, kept in zip(cleared, truth, strict=True)]
    assert table.overflows == 0


def test_new_keys_that_want_one_slot_each_get_their_own():
    keys = np.array([[7, 1], [7, 3], [7, 1], [7, 5]], np.uint32)
    table, visits = CountTable.create(64).add(keys, np.ones(4, bool))
    assert visits.tolist() == [2, 1, 2, 1]
    assert (table.locate(np.array([[7, 5], [7, 9]], np.uint32)) < len(table.tag[0])).tolist() == [
        True,
        False,
    ]


def test_a_table_that_cannot_fit_is_refused():
    with pytest.raises(ShapingError, match="48 GiB"):
        CountTable.create(2**20, rows=4096)
