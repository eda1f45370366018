import numpy as np
import pytest

from shaping.utils.moments import Moments


def test_batches_give_the_moments_of_the_whole():
    rng = np.random.default_rng(0)
    data, masks = rng.normal(5, 3, (6, 20, 2)), rng.random((6, 20)) < 0.7
    masks[0] = False
    moments = Moments.create((2,))
    for batch, mask in zip(data, masks, strict=True):
        moments = moments.update(batch, mask)
    np.testing.assert_allclose(moments.mean, data[masks].mean(0), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, data[masks].var(0), rtol=1e-4)


def test_the_horizon_limits_the_past():
    moments = Moments.create().update(np.zeros(1000)).update(np.ones(10), horizon=10)
    assert moments.mean == pytest.approx(0.5)
