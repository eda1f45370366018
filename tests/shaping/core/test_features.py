import pytest

from shaping import Feature, ShapingError
from shaping.memory.hashing import digest


def test_a_key_that_is_only_an_address_is_refused():
    with pytest.raises(ShapingError, match="build keys from"):
        Feature(lambda obs: object(), digest).read(0, {})


def test_a_missing_info_key_names_the_remedy():
    with pytest.raises(ShapingError, match=r"no 'place'.*both reset and step"):
        Feature("place", digest).read(0, {})
