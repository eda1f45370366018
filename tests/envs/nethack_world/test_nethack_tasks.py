"""ONI's actions and tasks. Wizard mode sets the scenes; the steps under test are the agent's."""

import numpy as np
import pytest
from nle import nethack
from nle.nethack import Command

from envs import catalog
from envs.nethack_world.actions import ACTIONS
from experiments.runs import run_config
from shaping import ShapingError

YES, NORTH, DOWN = map(ACTIONS.index, b"yk>")
SEARCH, EAT, QUAFF, CAST, PRAY = map(
    ACTIONS.index, (Command.SEARCH, Command.EAT, Command.QUAFF, Command.CAST, Command.PRAY)
)
CREATE, MAP, TELEPORT, LEVEL_PORT, ESCAPE = "\x07\x06\x14\x16\x1b"


def start(seed=0, **settings):
    keys = ["inv_strs"]
    env = catalog.make("NetHack", extended_actions=True, observation_keys=keys, **settings)
    env.reset(seed=seed)
    return env


def press(env, keys):
    for key in keys + ESCAPE * 3:
        env.unwrapped.nethack.step(ord(key))


def caption(env, action):
    return env.step(action)[-1]["caption"]


def test_there_are_28_actions_and_random_play_ends():
    with start(max_episode_steps=50_000) as env:
        assert env.action_space.n == len(set(ACTIONS)) == 28
        rng = np.random.default_rng(0)
        while not any((step := env.step(int(rng.integers(28))))[2:4]):
            pass
    assert step[2]


@pytest.mark.parametrize("action", [EAT, QUAFF])
def test_y_takes_the_first_item_and_anything_else_cancels(action):
    with start() as env:
        before = env.step(SEARCH)[0]["inv_strs"]
        assert caption(env, action).startswith("What do you want to")
        assert caption(env, NORTH) == "Never mind."
        assert (env.step(action)[0]["inv_strs"] == before).all()
        assert (env.step(YES)[0]["inv_strs"] != before).any()


def test_casting_picks_the_first_spell_and_praying_is_the_agents_choice():
    with start() as env:
        obs = env.step(CAST)[0]
        assert obs["blstats"][nethack.NLE_BL_ENE] < obs["blstats"][nethack.NLE_BL_ENEMAX]
    with start() as env:
        assert "sure you want to pray" in caption(env, PRAY)


def test_a_skill_is_raised_as_soon_as_it_may_be():
    with start(wizard=True) as env:
        press(env, "#levelchange\r8\r" + " " * 30)
        for _ in range(300):
            press(env, f"{CREATE}hostile sleeping lichen\r")
            glyphs, status = env.unwrapped.last_observation[:2]
            near = glyphs[status[1] - 1 : status[1] + 2, status[0] - 1 : status[0] + 2].ravel()
            foes = [key for key, g in zip(b"ykuh.lbjn", near, strict=True) if g == 155]
            if foes and "more confident" in caption(env, ACTIONS.index(foes[0])):
                break
        else:
            pytest.fail("no skill came due")


@pytest.mark.parametrize("level", [3, 4])
def test_the_staircase_tasks_pay_50_on_arrival(level):
    with start(success=f"level{level}", wizard=True) as env:
        steps = []
        while len(steps) < 10 and not (steps and steps[-1][2]):
            press(env, MAP)
            press(env, f"{TELEPORT}>.")
            steps.append(env.step(DOWN))
    assert all("You descend the stairs" in step[-1]["caption"] for step in steps)
    # These stairs lead through the Mines, whose levels count from 1 again.
    levels = [step[0]["blstats"][nethack.NLE_BL_DLEVEL] for step in steps]
    assert levels == [2, *range(1, level + 1)]
    assert [step[1:3] for step in steps] == [(0, False)] * level + [(50, True)]
    assert steps[-1][-1]["is_success"]


def test_arriving_by_another_way_is_no_success():
    with start(success="level3", wizard=True) as env:
        press(env, f"{LEVEL_PORT}3\r")
        obs, reward, terminated, *_ = env.step(SEARCH)
    assert (obs["blstats"][nethack.NLE_BL_DLEVEL], reward, terminated) == (3, 0, False)


def test_the_oracle_task_pays_50_beside_her():
    with start(success="oracle", wizard=True) as env:
        assert env.step(SEARCH)[1:3] == (0, False)
        press(env, f"{CREATE}Oracle\ry")
        _, reward, terminated, _, info = env.step(SEARCH)
    assert (reward, terminated, info["statistics"]["sober_success"]) == (50, True, 1)


def test_the_step_limit_is_a_failure():
    with start(success="oracle", max_episode_steps=1) as env:
        _, reward, terminated, truncated, info = env.step(SEARCH)
    assert (reward, terminated, truncated, info["is_success"]) == (0, False, True, False)


@pytest.mark.parametrize(
    ("preset", "weight", "goal"),
    [
        ("NetHackScore", 0.04, "Kill monsters, collect"),
        ("NetHackRewardFree", 0, "Kill monsters, collect"),
        ("NetHackOracle", 0.3, "the Oracle."),
        ("NetHackStaircaseLvl3", 0.3, "Go down the stairs"),
        ("NetHackStaircaseLvl4", 0.3, "Go down the stairs"),
        ("NetHackGoldGoal", 0, "Collect gold, but"),
        ("NetHackCombatGoal", 0, "Kill monsters, but"),
    ],
)
def test_the_presets(preset, weight, goal):
    plan = run_config.resolve(run_config.compose({"env": preset, "shaping": "oni"}))
    assert (plan.settings.task_weight, plan.agent_settings.task_clip) == (weight, 10)
    assert goal in plan.shaper.goal
    with plan.task.make() as env:
        assert env.action_space.n == 28


def test_other_games_refuse_them():
    with pytest.raises(ShapingError, match="for env=NetHack"):
        catalog.make("NetHackGold-v0", extended_actions=True)


def test_a_preset_sets_the_weight_of_each_member_of_a_sum():
    arguments = {"env": "NetHackStaircaseLvl4", "shaping": "oni+first_visit"}
    members = run_config.resolve(run_config.compose(arguments)).shaper.members
    assert (members["oni"].weight, members["first_visit"].weight) == (1, 0.05)
