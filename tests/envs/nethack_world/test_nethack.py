import gymnasium as gym
import numpy as np
import pytest
from nle import nethack

from envs import catalog
from envs.nethack_world.cells import Cell, cell_of
from envs.nethack_world.encoding import RADIUS, screen
from envs.nethack_world.score import QuickScore
from envs.nethack_world.task import RepairedNetHack
from shaping import ShapingError

EAT, SEARCH = 21, 22


def random_game(env, seed):
    """Yield the steps of one game."""
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    done = False
    while not done:
        step = env.step(int(rng.integers(23)))
        done = step[2] or step[3]
        yield step


def test_observations_are_not_overwritten():
    with catalog.make("NetHack") as env:
        first, _ = env.reset(seed=0)
        kept = {key: array.copy() for key, array in first.items()}
        env.step(SEARCH)
        env.reset()
        np.testing.assert_equal(first, kept)


@pytest.mark.parametrize(("settings", "limit"), [({}, 5000), ({"max_episode_steps": 5100}, 5100)])
@pytest.mark.parametrize("name", ["NetHack", "NetHackGold-v0"])
def test_the_step_limit_truncates_with_a_real_observation(name, settings, limit):
    with catalog.make(name, **settings) as env:
        env.reset(seed=0)
        endings = [env.step(0)[2:4] for _ in range(limit - 1)]  # this action takes no game time
        obs, _, terminated, truncated, _ = env.step(0)
    assert set(endings) == {(False, False)}
    assert (terminated, truncated) == (False, True)
    assert obs["blstats"][nethack.NLE_BL_HP] > 0


def test_statistics_survive_death():
    with catalog.make("NetHack", max_episode_steps=50_000) as env:
        steps = list(random_game(env, seed=3))
    obs, _, terminated, truncated, info = steps[-1]
    statistics, alive = info["statistics"], steps[-2][0]
    assert (terminated, truncated) == (True, False)
    np.testing.assert_equal(obs["blstats"], alive["blstats"])
    assert statistics["score"] == sum(round(step[1]) for step in steps) > 0
    assert min(statistics["dungeon_level"], statistics["experience_level"]) >= 1
    assert statistics["gold"] == alive["blstats"][nethack.NLE_BL_GOLD]
    assert statistics["cells_seen"] >= np.sum(alive["glyphs"] != nethack.GLYPH_CMAP_OFF) > 10


def test_a_seed_fixes_this_game_and_the_next():
    def two_maps(seed):
        with catalog.make("NetHack") as env:
            resets = env.reset(seed=seed), env.reset(options={})
        return [obs["glyphs"].tobytes() for obs, _ in resets]

    assert two_maps(1) == two_maps(1)
    assert len({*two_maps(1), *two_maps(2)}) == 4


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_quick_step_equals_nles_own(seed):
    keys = ("glyphs", "blstats", "message")
    stock = gym.make("NetHackScore-v0", observation_keys=keys, fix_moon_phase=True)
    with catalog.make("NetHack") as quick, RepairedNetHack(stock) as slow:
        assert isinstance(quick.env, QuickScore)
        for ours, theirs in zip(random_game(quick, seed), random_game(slow, seed), strict=True):
            assert ours[1:] == theirs[1:]
            assert all(np.array_equal(ours[0][key], theirs[0][key]) for key in keys)


def test_other_penalties_use_nles_own_step():
    with catalog.make("NetHack", penalty_mode="linear") as env:
        env.reset(seed=0)
        assert [env.step(0)[1] for _ in range(2)] == [-0.01, -0.02]


def test_the_caption_is_the_message():
    with catalog.make("NetHack") as env:
        env.reset(seed=1)
        assert env.step(EAT)[-1]["caption"].startswith("What do you want to eat? [")
        assert env.step(0)[-1]["caption"] == "Never mind."


def test_the_view_is_centred_on_the_hero():
    with gym.make("NetHackScore-v0") as env:
        obs, _ = env.reset()
        view = screen(env.observation_space)
    cornered = obs | {"blstats": 0 * obs["blstats"], "glyphs": 0 * obs["glyphs"]}  # all ants
    batch = view.encode([obs, cornered])
    assert {key: value[0] for key, value in batch.items()} in view.space
    assert batch["map"][0, RADIUS, RADIUS] == Cell.MONSTER
    assert np.argwhere(batch["map"][1]).min(axis=0).tolist() == [RADIUS, RADIUS]


def test_every_kind_of_cell_has_a_glyph():
    assert {cell_of(glyph) for glyph in range(nethack.MAX_GLYPH)} == set(Cell)


def test_the_challenge_is_refused():
    with pytest.raises(ShapingError, match="refuses seeds"):
        catalog.make("NetHackChallenge-v0")
