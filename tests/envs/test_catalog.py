import pytest

from envs import catalog
from shaping import ShapingError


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
        ("MiniGrid-Empty-5x5-v0", {"encoding": "pixels"}, "'things', 'symbols' or 'numbers'"),
        ("MiniGrid-Fetch-5x5-N2-v0", {"encoding": "things"}, "Set env.encoding=symbols"),
        ("CartPole-v1", {"gravity": 3}, "unexpected keyword argument 'gravity'"),
    ],
)
def test_bad_names_are_explained(name, kwargs, message):
    with pytest.raises(ShapingError, match=message):
        catalog.make(name, **kwargs)
