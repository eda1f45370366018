from collections.abc import Callable

import pytest

import shaping
from experiments.runs import run_config
from shaping.methods.exploration.counts import Count


class Own(shaping.Shaper):
    name = "own"
    task: str = shaping.static("sweep")
    key: str = shaping.static("abc")
    goal: float | None = None
    caption: str | None = shaping.static(None)
    phi: Callable | None = shaping.static(None)
    learning_rate: float | None = None


class Counting(Count):
    name = "counting"


class Usurper(shaping.Shaper):
    name = "task"


def settings(env, method, **more):
    return run_config.resolve(run_config.compose({"env": env, "shaping": method} | more))


def test_a_task_fills_only_the_open_fields_that_its_offers_fit():
    own = settings("NetHackPaper", f"{__name__}:Own").shaper
    assert (own.task, own.key, own.goal, own.learning_rate) == ("sweep", "abc", None, None)
    assert own.caption == "caption"
    assert callable(own.phi)
    assert settings("NetHackPaper", f"{__name__}:Counting").shaper.key == "count_key"


def test_a_preset_tunes_only_the_methods_that_it_names():
    both = settings("NetHackPaper", "oni+rnd", **{"shaping.oni.variant": "ranking"})
    rates = {name: both.config["shaping"][name]["learning_rate"] for name in ("oni", "rnd")}
    assert rates == {"oni": 1e-4, "rnd": 1e-3}


def test_a_method_cannot_take_the_name_of_the_tasks_stream():
    with pytest.raises(shaping.ShapingError, match="another name"):
        shaping.make(f"{__name__}:Usurper")
