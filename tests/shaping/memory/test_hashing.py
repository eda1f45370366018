import itertools

import jax
import numpy as np
import pytest

from shaping.memory.hashing import digest, digest_rows


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ((1, 2), (np.int64(1), np.float32(2))),
        ({"a": 1, "b": "x"}, {"b": "x", "a": 1}),
        ({1, 2.0}, {2, 1.0}),
        (np.array([0.0, 1.5]), np.array([-0.0, 1.5], np.float32)),
        (np.array([3, 200], np.uint8), np.array([3.0, 200.0])),
        (2**40, np.int64(2**40)),
        ("key", np.str_("key")),
        (np.arange(6).reshape(2, 3).T, np.arange(6).reshape(2, 3).T.copy()),
    ],
)
def test_equal_keys_agree(one, other):
    assert digest(one).tolist() == digest(other).tolist()


def test_different_keys_differ():
    large = np.zeros(5000)
    changed = large.copy()
    changed[2500] = 1
    wide = [2**40, 2**40 + 2**33, 2**70, 2**70 + 1, 0.1, 0.1 + 1e-12]
    nested = [(1,), (1, 2), (2, 1), ((1,), (2, 3)), ((1, 2), (3,)), {1}, {2}, {1: 2}, {2: 1}]
    keys = [0, 1, -1, "1", 1.5, None, large, changed, *wide, *nested]
    assert len({digest(key).tobytes() for key in keys}) == len(keys)


@pytest.mark.parametrize("step", [1, 0.25, 2**16])
def test_each_word_alone_tells_the_points_of_a_grid_apart(step):
    points = step * np.array(list(itertools.product(range(20), repeat=3)), np.float32)
    for word in np.asarray(jax.vmap(digest)(points)).T:
        assert len(set(word)) >= len(points) - 1
        assert len(set(word % 2**13)) > 0.55 * 2**13  # at random, 0.62


@pytest.mark.parametrize(
    "key",
    [3, -3, True, 0.5, (1, 2, 21), {"b": np.float32([0.1, -2]), "a": np.eye(3, dtype=np.uint8)}],
)
def test_compiled_code_agrees_with_the_host(key):
    assert jax.jit(digest)(key).tolist() == digest(key).tolist()


@pytest.mark.parametrize(
    "rows",
    [
        np.arange(12, dtype=np.uint8).reshape(3, 2, 2),
        np.array([1.0, -0.0, 0.5], np.float32),
        np.array([1.0, 0.1]),  # only the first fits 32 bits
        np.array([[1, 2], [2**40, 3]]),
        np.array([True, False]),
        np.zeros((2, 0)),
    ],
)
def test_rows_hash_together_as_they_do_alone(rows):
    assert digest_rows(rows).tolist() == [digest(row).tolist() for row in rows]
