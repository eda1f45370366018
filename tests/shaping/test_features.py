import numpy as np
import pytest

from shaping import Feature, ShapingError
from shaping.features import digest


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ((1, 2), (np.int64(1), np.float32(2))),
        ({"a": 1, "b": "x"}, {"b": "x", "a": 1}),
        (np.array([0.0]), np.array([-0.0])),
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
    keys = [1, "1", 1.5, (1,), (1, 2), (2, 1), None, 2**40, 2**40 + 2**33, large, changed]
    assert len({digest(key).tobytes() for key in keys}) == len(keys)


def test_a_key_that_is_only_an_address_is_refused():
    with pytest.raises(ShapingError, match="build keys from"):
        Feature(lambda obs: object(), digest).read(0, {})


def test_a_missing_info_key_names_the_remedy():
    with pytest.raises(ShapingError, match=r"no 'place'.*both reset and step"):
        Feature("place", digest).read(0, {})
