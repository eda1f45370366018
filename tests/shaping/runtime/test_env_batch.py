import functools

import numpy as np
import pytest

from shaping.runtime.env_batch import GymnasiumBatch, JaxBatch
from tests.toys import JaxScript, Script


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_both_backends_keep_the_last_step_and_restart_only_the_named_rows(compiled, ending):
    make = functools.partial(Script, ((1, 2, 3), ending), reward=0.5)
    batch = JaxBatch(JaxScript((1, 2, 3), ending, 0.5), 2) if compiled else GymnasiumBatch(make, 2)
    actions = np.zeros(2, int)

    def states(raws):
        return [obs.item() for obs, _ in raws]

    assert states(batch.reset([0, 1])) == [1, 1]
    assert batch.restart(batch.step(actions).ended) == {}
    starts = batch.restart([1])
    assert (list(starts), states(starts.values())) == ([1], [1])
    step = batch.step(actions)
    assert (states(step.successors), step.ended) == ([3, 2], [0])
    assert (list(step.reward), list(getattr(step, ending))) == ([0.5, 0.5], [True, False])
