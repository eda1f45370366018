import gymnasium as gym
import pytest

import shaping
from paper_figs import support
from shaping.runtime.bound_shaper import BoundShaper
from tests.toys import ON_GOALS, TABULAR, Reach, Script, counting_model, every_method, frozen_lake

CASES = [pytest.param(*entry, id=f"{entry[0]}-{entry[1]}") for entry in support.methods()]


@pytest.mark.parametrize(("name", "variant", "method"), CASES)
def test_the_table_says_no_just_where_a_method_refuses(name, variant, method):
    env = frozen_lake() if name in TABULAR else Reach if name in ON_GOALS else Script
    chosen = {"variant": variant} if variant else {}
    if variant == "trajectory":
        shaper = shaping.make(name, goal="Count.", model=counting_model(name, **chosen), **chosen)
    elif variant in ("image", "captions"):
        shaper = shaping.make(name, goal="Count.", **chosen)
    else:
        shaper = every_method(name, **chosen)
    kinds = {
        "sb3_dqn": Script.action_space if env is Reach else env.action_space,
        "sb3_sac": gym.spaces.Box(-1, 1),
    }
    for agent, actions in kinds.items():
        try:
            BoundShaper(shaper, shaping.Spec(env.observation_space, actions, 1, 0.99))
            accepted = True
        except shaping.ShapingError:
            accepted = False
        assert accepted == support.runs_with(method, agent), agent
