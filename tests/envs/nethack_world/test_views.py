"""The views with a memory. Wizard mode sets the scenes."""

import numpy as np
import pytest
from nle import nethack

from envs import catalog
from envs.nethack_world.actions import ACTIONS
from envs.nethack_world.cells import BOULDER, CELLS, FINE_CELLS, OPEN_DOOR, Cell
from envs.nethack_world.memory import REACH
from experiments.run import main
from shaping import ShapingError
from tests.experiments.run_files import SMALL, summary

EAST, WEST, SEARCH, DOWN = map(ACTIONS.index, b"lhs>")
MOVES = [*map(ACTIONS.index, b"hjklyubn")]
STEPS = dict(
    zip(MOVES, [(0, -1), (1, 0), (-1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)], strict=True)
)


def place(obs):
    return obs["blstats"][[nethack.NLE_BL_Y, nethack.NLE_BL_X]]


def test_the_memory_changes_nothing_in_the_game():
    games = [catalog.make("NetHack", view=view) for view in ("screen", "player")]
    for game in games:
        game.reset(seed=3)
    for action in np.random.default_rng(0).integers(23, size=300):
        (plain, *outcome), (obs, *same) = (game.step(action) for game in games)
        np.testing.assert_equal([{key: obs[key] for key in plain}, *same], [plain, *outcome])
        assert obs in games[1].observation_space
        assert obs["last_action"] == action


def test_visits_are_counted_around_the_hero_and_forgotten_at_a_reset():
    with catalog.make("NetHack", view="player", extended_actions=True) as env:
        for _ in range(2):
            obs, _ = env.reset(seed=0)
            counts = np.zeros((21 + 2 * REACH, 80 + 2 * REACH), int)
            for action in np.random.default_rng(0).choice(MOVES, 100):
                y, x = place(obs)
                counts[y + REACH, x + REACH] += 1
                np.testing.assert_equal(obs["visits"], counts[y : y + 5, x : x + 5])
                obs = env.step(action)[0]
                if tuple(place(obs)) == (y, x):  # the cell that it tried to enter counts too
                    down, right = STEPS[action]
                    counts[y + REACH + down, x + REACH + right] += 1
            assert np.count_nonzero(counts) > 5


def test_the_hero_knows_of_stairs_that_they_saw_and_of_those_that_they_stand_on():
    task = catalog.find("MiniHack-Room-5x5-v0", view="player")  # from one corner to the other
    with task.make() as env:
        obs, _ = env.reset(seed=0)
        assert obs["stairs"].tolist() == [1, 4, 4]
        obs = env.step(env.unwrapped.actions.index(nethack.CompassDirection.E))[0]
        assert obs["stairs"].tolist() == [1, 4, 3]
        assert CELLS[obs["underfoot"]] == Cell.FLOOR
        obs = env.step(env.unwrapped.actions.index(nethack.CompassDirection.W))[0]
        assert CELLS[obs["underfoot"]] == Cell.STAIRS_UP
        seen = task.encoding(env.observation_space).encode([obs])
    assert seen["map"][0, 3, 3] == Cell.STAIRS_UP


def test_stairs_are_unknown_until_they_are_on_the_screen_and_each_level_has_its_own():
    with catalog.make("NetHack", view="player", extended_actions=True, wizard=True) as env:
        obs, _ = env.reset(seed=0)
        assert Cell.STAIRS_DOWN not in CELLS[obs["glyphs"]]
        assert not obs["stairs"].any()
        for keys in "\x06", "\x162\r":  # reveal the map; go to level 2
            for key in keys + "\x1b" * 3:
                env.unwrapped.nethack.step(ord(key))
            obs = env.step(SEARCH)[0]
            shown = np.argwhere(CELLS[obs["glyphs"]] == Cell.STAIRS_DOWN) - place(obs)
            assert obs["stairs"].tolist() == ([1, *shown[0]] if keys == "\x06" else [0, 0, 0])
        assert obs["visits"].sum() == 1


@pytest.mark.parametrize("view", ["player", "glyphs"])
def test_each_view_trains(view, tmp_path):
    task = ["env=NetHack", f"env.view={view}", "env.max_episode_steps=10"]
    small = [setting for setting in SMALL if not setting.startswith("env")]
    assert main([*task, *small, "steps=64", f"out={tmp_path}"]) == 0
    assert summary(tmp_path)["eval_statistics"]["length"] == 10


def test_embeddings_are_refused_where_they_would_become_one_hot_vectors():
    with pytest.raises(ShapingError, match="only agent=ppo"):
        catalog.make_vec("NetHack", 1, view="glyphs")


def test_an_observation_without_the_memory_names_the_remedy():
    task = catalog.find("NetHack", view="player")
    with task.make() as env, catalog.make("NetHack") as plain:
        encoding, obs = task.encoding(env.observation_space), plain.reset(seed=0)[0]
    with pytest.raises(ShapingError, match='view="player"'):
        encoding.encode([obs])


def test_the_hero_remembers_having_picked_something_up():
    with catalog.make("MiniHack-KeyRoom-Fixed-S5-v0", view="player") as env:
        obs, info = env.reset(seed=0)
        for action in np.random.default_rng(0).integers(10, size=5000):
            assert not obs["has_picked_up"]
            obs, _, over, cut, info = env.step(action)
            if " - a key" in info["caption"]:
                break
            obs = env.reset()[0] if over or cut else obs
        assert obs["has_picked_up"] == env.step(0)[0]["has_picked_up"] == 1
        assert not env.reset()[0]["has_picked_up"]


def test_boulders_and_open_doors_have_kinds_of_their_own():
    (boulder,) = np.flatnonzero(FINE_CELLS == BOULDER)
    assert nethack.OBJ_NAME(nethack.objclass(nethack.glyph_to_obj(boulder))) == "boulder"
    assert CELLS[FINE_CELLS == OPEN_DOOR].tolist() == [Cell.DOORWAY] * 2
