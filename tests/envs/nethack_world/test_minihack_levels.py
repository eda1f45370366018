import random

import pytest

import shaping
from envs import catalog
from experiments.runs import run_config

pytest.importorskip("nle")

BOXOBAN = "; {n}\n########\n#@{gap}$.{rest}#\n########\n\n"


def maps(env_id, resets, **settings):
    pytest.importorskip("minihack")
    with catalog.make(f"MiniHack-{env_id}-v0", **settings) as env:
        found = []
        for noise, seed in enumerate(resets):
            random.seed(noise)
            found.append(env.reset(seed=seed)[0]["glyphs"].tobytes())
            env.step(0)
        return found


@pytest.mark.parametrize("env_id", ["MultiRoom-N2", "LavaCrossingS9N1", "SimpleCrossingS9N1"])
def test_a_seed_decides_a_level_that_minigrid_draws(env_id):
    found = maps(env_id, [0, 1, 2, 3] * 2)
    assert found[:4] == found[4:]
    assert len(set(found)) > 2


def test_a_seed_chooses_among_the_listed_levels():
    found = maps("Room-Random-15x15", [*range(6)] * 2, seeds=[5, 6])
    assert found[:6] == found[6:]
    assert len(set(found)) == 2
    with pytest.raises(shaping.ShapingError, match=r"env\.seeds"):
        catalog.find("MiniHack-Room-5x5-v0", seeds=[])


def test_a_seed_chooses_boxobans_puzzle(tmp_path, monkeypatch):
    pytest.importorskip("minihack")
    (folder := tmp_path / "unfiltered" / "train").mkdir(parents=True)
    puzzles = (BOXOBAN.format(n=n, gap=" " * n, rest=" " * (3 - n)) for n in range(4))
    (folder / "000.txt").write_text("".join(puzzles))
    monkeypatch.setattr("minihack.envs.boxohack.LEVELS_PATH", str(tmp_path))
    found = maps("Boxoban-Unfiltered", [0, 1, 2, 3] * 2)
    assert found[:4] == found[4:]
    assert len(set(found)) > 1


def test_keyroom_is_the_same_game_without_descriptions_of_its_cells():
    pytest.importorskip("minihack")

    def play(**settings):
        steps, actions = [], random.Random(0)
        with catalog.make("MiniHack-KeyRoom-Fixed-S5-v0", **settings) as env:
            env.reset(seed=0)
            for _ in range(2000):
                obs, reward, over, cut, info = env.step(actions.randrange(env.action_space.n))
                steps.append((reward, obs["glyphs"].tobytes(), info["caption"]))
                if over or cut:
                    env.reset()
        return steps

    quick = play()
    assert quick == play(observation_keys=["screen_descriptions"])
    assert any(reward == 1 for reward, *_ in quick)  # so a door was unlocked


def test_a_hallucinated_oracle_is_no_success():
    from nle import nethack

    from envs.nethack_world.goals import ORACLE, succeeded

    with catalog.make("NetHack") as env:
        obs, _ = env.reset(seed=0)
    x, y = obs["blstats"][[nethack.NLE_BL_X, nethack.NLE_BL_Y]]
    obs["glyphs"][y, x + 1] = ORACLE
    assert succeeded("oracle", obs)
    obs["blstats"][nethack.NLE_BL_CONDITION] |= nethack.BL_MASK_HALLU
    assert not succeeded("oracle", obs)


@pytest.mark.parametrize(
    ("preset", "word"),
    [
        ("MultiRoom", "doors"),
        ("CorridorR3", "hidden"),
        ("KeyRoomS15", "key"),
        ("LavaCross", "float"),
    ],
)
def test_a_tuned_preset_has_a_goal_and_no_reward_but_success(preset, word):
    plan = run_config.resolve(run_config.compose({"env": f"MiniHack{preset}", "shaping": "oni"}))
    assert word in plan.shaper.goal
    with plan.task.make() as env:
        env.reset(seed=0)
        outcomes = []
        while len(outcomes) < 10 and not any(over for _, over in outcomes):
            outcomes.append(env.step(0)[1:3])  # into the wall, sooner or later
    assert {reward for reward, _ in outcomes} == {0}
