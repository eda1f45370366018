import numpy as np

import shaping
from shaping.runtime.rescoring import ScoreInputs
from tests.toys import Script, raw


def test_a_record_keeps_the_number_that_it_has_in_format_1():
    shaper = raw("ride", encoder=lambda obs: obs, hidden=(), dimension=4)
    env, inputs = shaping.wrap(Script(([0, 1, 2], "truncated")), shaper), ScoreInputs(1)
    env.reset()
    paid = env.step(0)[1]
    inputs.add(0, env.shaper, *env.step_shaper.latest[:2])
    record = 7 + 2 * 2  # after the step's own arrays, and the inputs and the key at both ends
    assert inputs.arrays[record].tolist() == [[1]]
    assert np.allclose(inputs.score(env.shaper, np.zeros(1, int), np.zeros(1, int)), paid)
