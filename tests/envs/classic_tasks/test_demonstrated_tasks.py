import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envs import catalog
from envs.classic_tasks import gallery, hazards
from experiments.runs.episode_loop import episode_steps

TASKS = [
    ("GoalMaze-v0", {"far": True, "max_episode_steps": 200}),
    ("GoalMaze-v0", {"layout": "two_rooms"}),
    ("Hazards-v0", {}),
    ("Gallery-v0", {"unseen": True}),
]


@pytest.mark.parametrize(("name", "settings"), TASKS)
def test_each_follows_gymnasiums_rules_and_its_expert_succeeds(name, settings):
    env = catalog.make(name, **settings)
    check_env(env.unwrapped, skip_render_check=True)
    for seed in range(20):
        *_, last = episode_steps(env, lambda step: env.unwrapped.advise(step.action), seed)
        assert last.info["is_success"]


def test_no_move_crosses_a_wall():
    env = catalog.make("GoalMaze-v0", layout="two_rooms")
    env.action_space.seed(0)
    steps = [step for seed in range(30) for step in episode_steps(env, None, seed)]
    rows, columns = np.floor([step.obs["achieved_goal"] for step in steps]).T
    assert {*rows[columns == 4]} == {5}
    assert all(step.obs in env.observation_space for step in steps)


def test_the_expert_goes_round_the_hazard_that_the_shortest_path_crosses():
    chances = hazards.soft_optimal(hazards.BORDER[3])[hazards.START - hazards.SIZE]
    assert hazards.IS_HAZARD[hazards.SUCCESSORS[hazards.START - hazards.SIZE, 2]]
    assert chances[2] < 0.01 < 0.9 < chances[0]


def test_unseen_instructions_share_no_word_with_the_usual_ones():
    usual, unseen = ({*np.ravel(goals)} for goals in (gallery.USUAL, gallery.UNSEEN))
    assert not usual & unseen
    pictures = {gallery.picture(goal).tobytes() for goal in gallery.USUAL + gallery.UNSEEN}
    assert len(pictures) == 30 + 9
