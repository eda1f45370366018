"""Rewards from plain functions, and the settings of their terms."""

import inspect

import gymnasium as gym
import numpy as np
import pytest

import shaping
from experiments.cli.command_line import parse
from experiments.runs import run_config
from experiments.sweep import default_ranges
from tests.toys import Script, play_episode, rise

HERE = "tests.shaping.test_terms"
REWARD = shaping.combine(
    forward=rise,
    Energy=lambda step: -1.0,
    progress=shaping.guard(shaping.make("first_visit", weight=10), anneal={"until": 4}),
)


def rewards(shaper):
    return play_episode(shaping.wrap(Script(([0, 2, 5], "terminated")), shaper))


def resolved(*arguments):
    return run_config.resolve(run_config.compose(parse(["env=CartPole-v1", *arguments])))


def test_functions_are_streams_under_their_names():
    env = shaping.wrap(Script(([0, 2, 5], "terminated")), REWARD)
    env.reset()
    assert env.step(0)[-1]["shaping"] == {"forward": 2, "Energy": -1, "progress": 7.5}


@pytest.mark.parametrize(
    "term", [lambda step: 1 / 0, lambda step: np.ones(2), lambda step: np.nan, lambda step: None]
)
def test_a_faulty_term_is_named_with_its_step(term):
    late = shaping.combine(fine=rise, energy=lambda s: term(s) if s.obs[0] else 0)
    with pytest.raises(shaping.ShapingError, match=r"After 1 steps: .* the term 'energy'"):
        rewards(late)


def test_a_term_that_raises_is_named_with_its_line():
    term = shaping.combine(energy=lambda step: step.obs[9])
    line = inspect.currentframe().f_lineno - 1
    env = shaping.wrap(gym.make("CartPole-v1"), term)
    env.reset()
    with pytest.raises(shaping.ShapingError, match=rf"IndexError.*at line {line} of test_terms.py"):
        env.step(0)


def test_a_function_that_changes_its_argument_changes_nothing_else():
    def halved(obs):
        obs /= 2
        return obs[0]

    vandals = {"a": lambda step: halved(step.next_obs), "b": lambda step: halved(step.next_obs)}
    reward = shaping.combine(**vandals, c=shaping.Potential(halved, gamma=1))
    env = shaping.wrap(Script(([4, 2, 5], "terminated")), reward)
    assert env.reset()[0] == 4
    obs, *_, info = env.step(0)
    assert (obs, info["shaping"]) == (2, {"a": 1, "b": 1, "c": -1})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ([], [8.5, 7]),
        (["energy.weight=0.5"], [9, 7.5]),
        (["progress.weight=0", "forward.weight=-2"], [-5, -7]),
        (["progress.anneal.until=2"], [6, 2]),
        (["progress.anneal=false"], [11, 12]),
        (["energy.anneal.start=1", "energy.anneal.ramp=4"], [9.5, 7.75]),
        (["without=[energy,progress]"], [2, 3]),
        (["without=forward", "anneal.until=2"], [3.25, 0]),
    ],
)
def test_each_terms_settings_apply_and_survive_a_stored_config(settings, expected):
    config = resolved(f"shaping={HERE}:REWARD", *(f"shaping.{each}" for each in settings))
    again = run_config.resolve(config.config)
    assert again.config == config.config
    assert rewards(config.shaper) == rewards(again.shaper) == pytest.approx(expected)


def test_a_config_lists_the_same_terms():
    forward = ["forward.method=tests.toys:rise", "forward.weight=3"]
    new = ["new.method=first_visit", "new.weight=0.5"]
    config = resolved("shaping=terms", *(f"shaping.{each}" for each in forward + new))
    assert rewards(run_config.resolve(config.config).shaper) == [6.5, 9.5]
    assert rewards(shaping.make("tests.toys:rise", weight=2)) == [4, 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([f"shaping={HERE}:REWARD", "shaping.enrgy.weight=1"], "Did you mean 'shaping.[eE]nergy'"),
        ([f"shaping={HERE}:REWARD", "shaping.energy=1"], "Write shaping.energy.weight"),
        ([f"shaping={HERE}:REWARD", "shaping.energy.weight=x"], "valid number"),
        ([f"shaping={HERE}:REWARD", "shaping.without=[speed]"], "Unknown term 'speed'"),
        (["shaping=terms", "shaping.speed.weight=1"], "Set shaping.speed.method"),
        (["shaping=terms"], "List a term"),
    ],
)
def test_errors_name_the_remedy(arguments, message):
    with pytest.raises(shaping.ShapingError, match=message.replace("energy.w", "[eE]nergy.w")):
        resolved(*arguments)


def test_a_sweep_searches_the_weight_of_each_term_that_is_kept():
    settings = ["shaping.forward.weight=-2", "shaping.without=[progress]"]
    ranges = default_ranges.of(resolved(f"shaping={HERE}:REWARD", *settings).config)
    assert {key: text for key, text in ranges.items() if key.startswith("shaping")} == {
        "shaping.forward.weight": "interval(-6,0)",
        "shaping.Energy.weight": "tag(log,interval(0.0333,30))",
    }


@pytest.mark.parametrize("num_envs", [1, 10])
def test_a_term_fades_in_by_the_steps_of_all_environments(num_envs):
    base = gym.vector.SyncVectorEnv([lambda: Script(([0] * 2000, "truncated"))] * num_envs)
    cost = shaping.guard(shaping.combine(cost=lambda _: -0.1), anneal={"start": 1000, "ramp": 500})
    (env := shaping.wrap(base, cost)).reset()
    paid = [env.step(np.zeros(num_envs, int))[1][0] for _ in range(1600 // num_envs)]
    assert [paid[n // num_envs - 1] for n in (1000, 1250, 1600)] == pytest.approx([0, -0.05, -0.1])
