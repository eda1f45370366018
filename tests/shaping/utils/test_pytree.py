import jax
import pytest

import shaping


@pytest.mark.parametrize("base", [shaping.Shaper, shaping.JaxEnv])
def test_classes_with_the_same_fields_never_share_a_compiled_program(base):
    class Plus(base):
        weight: float = 1.0
        size: int = shaping.static(3)

    class Minus(Plus):
        pass

    # The cache takes an equal structure for a hit, whenever their hashes happen to meet.
    assert jax.tree.structure(Plus()) != jax.tree.structure(Minus())
    assert jax.tree.structure(Plus()) == jax.tree.structure(Plus(weight=2.0))
    assert jax.tree.structure(Plus()) != jax.tree.structure(Plus(size=4))
    assert jax.tree.map(lambda x: 2 * x, Minus(size=4)) == Minus(2.0, 4)
