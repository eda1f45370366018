import numpy as np
import optax
import pytest

from shaping.nn.optimize import gradient_step, minimize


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


def test_a_batch_in_pieces_takes_the_step_of_the_whole():
    def step(batch, in_pieces):
        start = np.float32(1), optax.sgd(0.25).init(0.0)
        (weight, _), loss = gradient_step(
            lambda w, x: ((w - x) ** 2).mean(), optax.sgd(0.25), start, batch, in_pieces
        )
        return float(weight), float(loss)

    assert step(np.arange(4.0).reshape(2, 2), True) == step(np.arange(4.0), False) == (1.25, 1.5)
