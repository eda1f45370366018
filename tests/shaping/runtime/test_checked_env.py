import jax
import jax.numpy as jnp
import pytest
from gymnasium import spaces

import shaping
from experiments.run import main
from shaping.runtime.checked_env import checked
from tests.experiments.run_files import SMALL, summary


class Loose(shaping.JaxEnv):
    """Starts with integers that become floats, keeps a key, and pays an array."""

    size: int = 2

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, key):
        return 0, 0, key

    def step(self, key, state, action):
        return (state[0] + action[0], state[1] + 1, key), -(action**2), False, state[1] == 3

    def observe(self, state):
        return jnp.array(state[:2]), {"noise": jax.random.normal(state[2])}


def test_a_loosely_typed_environment_trains_resumes_and_is_evaluated(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.toys.Loose", Loose, raising=False)
    assert main(["env=tests.toys:Loose", *SMALL, "steps=64", f"out={tmp_path}"]) == 0
    assert main([f"resume={tmp_path}", "steps=128"]) == 0
    assert summary(tmp_path)["eval_statistics"] == {"length": 4}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"observation_space": spaces.Box(0, 1, (3,))}, "observe failed.*fits its space"),
        ({"observe": lambda self, state: jnp.zeros(2)}, "observe failed.*info dict"),
        ({"step": lambda self, key, state, action: (state, 0, False)}, "step failed.*truncated"),
        ({"step": lambda self, key, state, action: (0, 0, False, False)}, "like reset's"),
        ({"step": lambda self, key, state, action: action[0] > 0 or 0}, "jnp.where"),
        ({"reset": lambda self, key: jnp.zeros(self.size)}, "reset failed.*shaping.static"),
        ({"action_space": shaping.JaxEnv.action_space}, "Define both"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(mistake, message):
    with pytest.raises(shaping.ShapingError, match=message):
        checked(type("Mistaken", (Loose,), mistake)())
