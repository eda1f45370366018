import jax
import numpy as np
import pytest

from envs import catalog
from shaping import ShapingError
from tests.envs.minigrid_world.solver import solve


def test_names_ignore_case():
    assert catalog.canonical("cartpole-V1") == "CartPole-v1"
    assert catalog.canonical("nethack") == "NetHackScore-v0"
    assert catalog.canonical("tests.toys:corridor-v0") == "tests.toys:Corridor-v0"


def test_minigrid_reports_success_and_place():
    task = catalog.find("MiniGrid-Empty-5x5-v0")
    with task.make() as env:
        assert env.reset(seed=0)[1]["count_key"] == (1, 1, 1)
        steps = [env.step(action) for action in (2, 2, 1, 2, 2)]
        view = task.encoding(env.observation_space)
    assert [step[-1]["is_success"] for step in steps] == [False] * 4 + [True]
    assert steps[-1][-1]["count_key"] == (3, 3, 1)
    assert all(
        grid in view.space["things"] for grid in view.encode([s[0] for s in steps])["things"]
    )


def test_minigrids_potential_rises_with_the_key_and_near_the_goal():
    task = catalog.find("MiniGrid-DoorKey-5x5-v0")
    with task.make() as env:
        seen = [env.reset(seed=0)[0], *(env.step(a)[0] for a in solve(env.unwrapped, None))]
    values = [task.shaper_defaults["phi"](obs) for obs in seen[:-1]]
    assert (values[0], values[-1]) == pytest.approx((0, 0.2 + 0.3 * 0.9))
    traced = jax.vmap(task.shaper_defaults["phi"])(
        {"image": np.array([obs["image"] for obs in seen[:-1]])}
    )
    np.testing.assert_allclose(traced, values, atol=1e-6)


def test_a_coasting_mountain_car_keeps_its_potential():
    task = catalog.find("MountainCar-v0")
    env = task.make()
    env.reset(options={"low": -1.0, "high": -1.0})
    values = [task.shaper_defaults["phi"]["good"](env.step(1)[0]) for _ in range(100)]
    np.testing.assert_allclose(values, 100 * (np.sin(-3) + 1) / 2, rtol=0.06)


def test_minihack_is_seeded_and_truncates_at_its_own_limit():
    with catalog.make("MiniHack-Room-Random-15x15-v0") as env:
        maps = [env.reset(seed=seed)[0]["glyphs"] for seed in (1, 2, 1)]
        steps = [env.step(0) for _ in range(300)]
    assert [np.array_equal(maps[0], other) for other in maps[1:]] == [False, True]
    assert [step[2:4] for step in steps] == [(False, False)] * 299 + [(False, True)]
    assert steps[-1][-1]["is_success"] is False


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("NetHak", {}, "Did you mean 'NetHack'"),
        ("no_such_module:Maze-v0", {}, "Cannot import 'no_such_module'"),
        ("gymnax/CartPol-v1", {}, "Did you mean 'gymnax/CartPole-v1'"),
        ("gymnax/CartPole-v1", {"gravty": 3}, "Did you mean 'env.gravity'"),
        ("tests.toys:JaxCorridor", {"nan_after": 3}, "Did you mean 'env.nan_at'"),
        ("MiniGrid-Empty-5x5-v0", {"levels": 0}, "env.levels=0"),
        ("MiniGrid-Empty-5x5-v0", {"encoding": "rgb"}, "'symbols', 'numbers' or 'pixels'"),
        ("MiniGrid-Fetch-5x5-N2-v0", {"encoding": "things"}, "Set env.encoding=symbols"),
        ("CartPole-v1", {"gravity": 3}, "unexpected keyword argument 'gravity'"),
    ],
)
def test_bad_names_are_explained(name, kwargs, message):
    with pytest.raises(ShapingError, match=message):
        catalog.make(name, **kwargs)
