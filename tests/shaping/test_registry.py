import subprocess
import sys

import jax
import pytest

import shaping
from shaping.utils.errors import require_extra
from tests.toys import Script, play_episode


def test_names_ignore_case():
    assert shaping.make("First_Visit") == shaping.make("first_visit")


def test_a_sum_by_name_sets_its_members():
    shaper = shaping.make(
        "count+first_visit", count={"weight": 2, "half_life": None}, first_visit={"weight": 3}
    )
    assert play_episode(shaping.wrap(Script(([0, 1], "truncated")), shaper)) == [5]


def test_numbers_are_leaves():
    oni = shaping.make("oni", goal="Win.", weight=0.5, exponent=2, penalty=3)
    assert jax.tree.leaves(oni) == [0.5, 2, 3]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("cuont", {}, "Did you mean 'count'"),
        ("count", {"wieght": 1}, "Did you mean 'weight'"),
        ("count", {"weight": float("nan")}, "finite"),
        ("count", {"weight": True}, "should be a number"),
        ("count", {"capacity": 0}, "greater than or equal to 16"),
        ("none", {"weight": 1}, "has no settings"),
        ("potential", {}, "Set phi"),
        ("oni", {}, "Set goal"),
        ("oni", {"goal": "  "}, "at least 1 character"),
        ("oni", {"goal": "Win.", "variant": "rank"}, "Did you mean 'ranking'"),
        ("oni", {"goal": "Win.", "varient": "ranking"}, "Did you mean 'variant'"),
        ("count+first_visit", {"weight": 1}, r"count\.weight"),
        ("count+count", {}, "twice"),
        ("none*count", {}, "multiplies by none"),
        ("airs", {"inner": 3}, "Unknown setting 'inner'"),
        ("e3b*", {}, "Unknown shaping method ''"),
        ("e3b*rnd", {"weight": 1}, r"e3b\.weight"),
        ("rnd", {"normalize": "yes"}, "'none', 'bonus' or 'return'"),
        ("rnd", {"halflife": 5}, "Did you mean 'half_life'"),
        ("airs", {"arms": ["re3"]}, "two methods or more"),
        ("airs", {"arms": ["none", "re4"]}, "Did you mean 're3'"),
        ("airs", {"re3": {"k": 0}}, r"re3\.k=0"),
    ],
)
def test_bad_settings_name_the_remedy(name, settings, message):
    with pytest.raises(shaping.ShapingError, match=message):
        shaping.make(name, **settings)


def test_a_missing_extra_gives_one_line():
    with pytest.raises(shaping.ShapingError, match=r'^absent is not.*pip install "\.\[llm\]"$'):
        require_extra("llm", "absent")


def test_heavy_packages_are_imported_lazily_and_the_library_needs_nothing_that_windows_lacks():
    code = (
        "import sys; sys.modules['resource'] = None; import shaping; del sys.modules['resource'];"
        "import experiments.trainer.launch, experiments.commands.judge;"
        "print({'torch', 'transformers', 'nle', 'stable_baselines3'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
