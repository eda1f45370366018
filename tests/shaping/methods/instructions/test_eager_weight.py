import pytest

import shaping
from tests.toys import Script, every_method


def test_the_default_weight_follows_the_weight_of_the_task():
    def weight(task_weight):
        env = shaping.wrap(Script(), every_method("eager"), task_weight=task_weight)
        return env.shaper.method.weight

    assert weight(0.1) == pytest.approx(weight(1) / 10)
    assert weight(0) == weight(1) == weight(20)
