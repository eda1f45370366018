import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shaping.runtime.batched_scan import batched_scan

RANDOM = np.random.default_rng(0)
START = {"weights": RANDOM.normal(size=(3, 5)), "memory": np.zeros((2, 5))}
INPUTS = RANDOM.normal(size=(12, 2, 3))


def step(state, x):
    embedding = jnp.tanh(x @ state["weights"])
    memory = 0.5 * state["memory"] + embedding
    outputs = {"both": (memory * embedding).sum(1), "early": embedding, "input": x, "fixed": 1.0}
    return state | {"memory": memory}, outputs


@pytest.mark.parametrize("most", [0, 1, 5, 100])
def test_it_equals_scan(most):
    ours, jaxs = batched_scan(step, START, INPUTS, most), jax.lax.scan(step, START, INPUTS)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours, jaxs)


def test_a_product_that_reads_no_memory_takes_several_steps_at_once():
    program = str(jax.make_jaxpr(lambda: batched_scan(step, START, INPUTS, 5))())
    assert "f32[4,2,5] = dot_general" in program
    assert program.count("dot_general") == 1


def test_calls_to_the_host_stay_in_order():
    def logged(state, x):
        x = jax.pure_callback(lambda x: seen.append(float(x[0, 0])) or x, x, x)
        return step(state, x)

    seen = []
    jax.block_until_ready(batched_scan(logged, START, INPUTS, 4))
    assert seen == pytest.approx(INPUTS[:, 0, 0])
