import jax
import optuna
import pytest

import shaping
from experiments.cli.command_line import parse
from experiments.runs import run_config
from experiments.sweep import default_ranges, ranges
from experiments.sweep.ranges import Choice, Interval
from experiments.sweep.space import Space, as_data
from shaping.utils.errors import ShapingError


def space(*arguments):
    return Space.of(as_data(parse(["env=GridWorld", *arguments])))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("interval(0,1)", Interval(0.0, 1.0)),
        ("tag(log, interval(1e-4, 1))", Interval(1e-4, 1.0, log=True)),
        ("int(interval(1,5))", Interval(1, 5, step=1)),
        ("range(2,9,3)", Interval(2, 8, step=3)),
        ("0.1,null", Choice({0.1: 0.1, None: None})),
        ("choice([8],[8,8])", Choice({"[8]": [8], "[8, 8]": [8, 8]})),
        ("choice('Eat, now.',Run)", Choice({"Eat, now.": "Eat, now.", "Run": "Run"})),
    ],
)
def test_hydras_syntax(text, expected):
    assert ranges.is_range("shaping.weight", text)
    assert ranges.read("shaping.weight", text) == expected


@pytest.mark.parametrize(
    "text",
    ["interval(1)", "interval(2,1)", "interval(0,inf)", "tag(log,interval(0,1))", "range(3,3)"],
)
def test_a_bad_range_is_refused_with_the_forms(text):
    with pytest.raises(ShapingError, match=r"weight=.* is not a range: .* Write interval"):
        ranges.read("shaping.weight", text)


@pytest.mark.parametrize("key", ["shaping.goal", "env.mission", "shaping.cache"])
def test_a_comma_in_text_is_no_choice(key):
    assert not ranges.is_range(key, "eat,drink", run_config.annotation_of(key, {"shaping": "oni"}))


def test_the_defaults_are_searched_less_what_is_fixed_and_tried_first():
    found = space("shaping=count", "agent.entropy_weight=0")
    assert found.first["count"] == {
        "shaping.weight": 0.002,
        "shaping.half_life": 5e5,
        "agent.learning_rate": 1e-3,
    }
    assert found.searched["count"]["shaping.weight"] == "tag(log,interval(6.67e-05,0.06))"


def test_among_methods_each_has_its_own_parameters_and_a_setting_reaches_whom_it_names():
    found = space(
        "shaping=none,Count,count+first_visit",
        "shaping.count.weight=interval(1,2)",
        "shaping.first_visit.weight=3",
        "agent.epochs=range(1,3)",
    )

    def suggested(method, **own):
        trial = optuna.trial.FixedTrial({"shaping": method, "agent.epochs": 2} | own)
        return {k: v for k, v in found.suggest(trial).items() if k.startswith("shaping.")}

    assert suggested("none") == {}
    assert suggested("count", **{"shaping.count.weight": 1.5}) == {"shaping.weight": 1.5}
    assert suggested("count+first_visit", **{"shaping.count+first_visit.count.weight": 1.0}) == {
        "shaping.count.weight": 1.0,
        "shaping.first_visit.weight": 3,
    }


def test_beside_a_tuned_method_another_gets_its_default_ranges():
    found = space("shaping=none,count,first_visit", "shaping.count.weight=interval(1,2)")
    assert found.searched["none"] == {}
    assert [*found.searched["count"]] == ["shaping.weight"]
    assert {*found.searched["first_visit"]} == {"shaping.weight", "shaping.half_life"}


def test_trials_of_a_potential_have_one_structure_and_so_one_program():
    def structure(weight):
        typed = {"env": "DoorKey", "shaping": "potential", "shaping.weight": weight}
        return jax.tree.structure(run_config.resolve(run_config.compose(typed)).shaper)

    assert structure(1) == structure(2)


NEEDED = {
    **dict.fromkeys(["exprd", "expadard"], ("env=FourRooms",)),
    **dict.fromkeys(["heuristic", "barfi", "bipars", "heron", "goal_distance"], ("env=Pendulum",)),
    **dict.fromkeys(
        ["gail", "airl", "goalgail", "csirl", "pldm"], ("shaping.demonstrations=mine-v0",)
    ),
    "progress_counts": ("shaping.code=docs/examples/key_corridor_progress.py",),
    "card": ("shaping.code=def reward(state, action):\n    return 0.0, {}",),
    "multi_fidelity": ("shaping.low=tests.toys:rise", "shaping.high=tests.toys:rise"),
    "motif": ("shaping.captions=tests/data/script-captions.csv",),
}


@pytest.mark.parametrize("name", shaping.available())
def test_both_ends_of_each_default_range_are_allowed(name):
    fixed = {"env": "DoorKey", "shaping": name} | parse(NEEDED.get(name, ()))
    searched = default_ranges.of(run_config.resolve(run_config.compose(fixed)).config)
    assert any(key.startswith("shaping.") for key in searched) != (name in ("none", "expadard"))
    for end in "low", "high":
        corner = {key: getattr(ranges.read(key, text), end) for key, text in searched.items()}
        run_config.resolve(run_config.compose(fixed | corner))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["steps=1e5,2e5"], "steps cannot vary"),
        (["agent=ppo,sb3_ppo"], "agent cannot vary"),
        (["shaping=count", "shaping.wieght=interval(0,1)"], "Did you mean 'shaping.weight'"),
        (["shaping=count,rdn"], "Did you mean 'rnd'"),
        (["agent.gamma=interval(2,3)"], "agent.gamma=.* is not allowed"),
        (["agent.learning_rate=1e-3", "agent.entropy_weight=0"], "Every setting is fixed"),
        (["first.agent.learning_rate=7"], "Widen the range"),
        (["first.agent.gamma=0.5"], "Unknown searched setting"),
        (["shaping=count", "shaping.weight=[0,1]"], "To search shaping.weight, write interval"),
        (["stop_at_success=0.9"], "no stop_at_success"),
    ],
)
def test_a_space_that_cannot_work_is_refused(arguments, message):
    with pytest.raises(ShapingError, match=message):
        space(*arguments)
