import numpy as np
import optax
import pytest

from shaping.nn.optimize import minimize


def squared_error(x, target):
    return (x - target) ** 2 / 2


def test_each_batch_takes_one_step_and_reports_the_loss_before_it():
    sgd = optax.sgd(0.5)
    (x, _), losses = minimize(squared_error, sgd, (0.0, sgd.init(0.0)), np.array([4.0, 8.0]))
    assert (x, losses.tolist()) == (5, [8, 18])


def test_a_batch_without_data_moves_neither_the_weights_nor_the_momentum():
    adam = optax.adam(0.1)
    start, batches = (0.0, adam.init(0.0)), np.array([4.0, -1.0, -1.0])
    (x, state), _ = minimize(squared_error, adam, start, batches, has_data=lambda row: row > 0)
    assert (x, state[0].count) == (pytest.approx(0.1, 1e-4), 1)
