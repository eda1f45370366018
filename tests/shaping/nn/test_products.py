import jax
import numpy as np
import pytest

from shaping.nn.products import product


@pytest.mark.parametrize("outputs", [1, 9])
def test_first_and_second_derivatives_are_those_of_a_plain_product(outputs):
    x, kernel = map(np.random.default_rng(0).normal, [0, 0], [1, 1], [(2, 4, 6), (6, outputs)])

    def derivatives(multiply):
        gradient = jax.grad(lambda *factors: (multiply(*factors) ** 3).mean(), (0, 1))
        return jax.tree.leaves(jax.jvp(gradient, (x, kernel), (x, kernel)))

    for ours, plain in zip(derivatives(product), derivatives(jax.numpy.matmul), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-4)
