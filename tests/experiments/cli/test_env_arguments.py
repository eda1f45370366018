from typing import Literal

import gymnasium as gym
import pytest

from experiments.cli import config_files
from experiments.cli.command_line import parse
from experiments.runs import run_config
from shaping.utils.errors import ShapingError


class Base(gym.Env):
    def __init__(self, icy=False):
        pass


class Yard(Base):
    def __init__(
        self,
        windy=True,
        rooms=3,
        label: str = "a",
        version="1.0",
        rate="auto",
        seed_file=None,
        limit: "int | None" = 5,
        noise: Literal["none", "white"] | None = None,
        doors=(True, False),
        parts={"lamp": True},  # noqa: B006
        **more,
    ):
        pass


gym.register("ArgumentYard-v0", Yard)

MEANT = [
    ("windy", "no", False),
    ("windy", "OFF", False),
    ("windy", "False", False),
    ("windy", "None", None),
    ("icy", "yes", True),
    ("rooms", "1e3", 1000),
    ("rooms", "007", 7),
    ("rooms", "2.5", 2.5),
    *(("label", text, text) for text in ("no", "none", "007", "1e3", "12", "False")),
    ("version", "1.10", "1.10"),
    ("rate", "1e-3", 0.001),
    ("seed_file", "none", None),
    ("seed_file", "'no'", "no"),
    ("limit", "None", None),
    ("limit", "2e2", 200),
    ("noise", "none", "none"),
    ("noise", "None", None),
    ("doors", "[on,no]", [True, False]),
    ("parts.lamp", "off", False),
    ("other", "None", None),
    ("other", "blue", "blue"),
]


def composed(arguments):
    return run_config.compose(arguments)["env"]


@pytest.mark.parametrize("in_a_file", [False, True])
def test_the_constructor_tells_what_a_typed_value_means(tmp_path, in_a_file):
    for key, text, meant in MEANT:
        (tmp_path / "a.yaml").write_text(f"env: ArgumentYard-v0\nenv.{key}: {text}\n")
        typed = ["env=ArgumentYard-v0", f"env.{key}={text}"]
        typed = config_files.included(parse([f"config={tmp_path}/a.yaml"] if in_a_file else typed))
        found = run_config.env_arguments.as_meant("ArgumentYard-v0", typed)
        assert repr(found) == repr({f"env.{key}": meant}), (key, text)


@pytest.mark.parametrize("typed", ["other=no", "seed_file=on", "windy=flase", "version=None"])
def test_what_could_be_either_is_refused(typed):
    with pytest.raises(ShapingError, match=f"env.{typed} may be text or not"):
        composed(parse(["env=ArgumentYard-v0", f"env.{typed}"]))


def test_a_lake_that_is_not_slippery_has_one_outcome_a_move():
    plan = run_config.resolve(
        run_config.compose(parse(["env=FrozenLake-v1", "env.is_slippery=no"]))
    )
    assert len(plan.task.make().unwrapped.P[0][0]) == 1


def test_a_files_tuning_stays_with_its_method_and_its_key_with_its_host(tmp_path):
    lines = (
        "shaping: oni",
        "shaping.weight: 9",
        "shaping.goal: Win.",
        "shaping.server.url: http://a",
    )
    (tmp_path / "a.yaml").write_text("\n".join([*lines, "shaping.server.key_variable: KEY"]))
    typed = {"config": str(tmp_path / "a.yaml"), "shaping.server.url": "http://a/v1"}
    assert len(config_files.included(typed | {"shaping": "ONI"})) == 5
    typed |= {"shaping": "ellm", "shaping.server.url": "http://b"}
    with pytest.warns(UserWarning, match="left out: shaping.weight"):
        assert set(config_files.included(typed)) == {
            "shaping",
            "shaping.goal",
            "shaping.server.url",
        }


def test_a_second_name_is_refused_and_not_dropped():
    with pytest.raises(ShapingError, match=r"env\.name .* kwargs=\{'name': 'hard'\}"):
        composed(parse(["env=ArgumentYard-v0", "env.name=hard"]))
    with pytest.raises(ShapingError, match=r"shaping\.name .* Keep one"):
        composed(parse(["env=ArgumentYard-v0", "shaping=rnd", "shaping.name=count"]))
