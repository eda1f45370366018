"""The compiled BabyAI against the real one, step for step."""

import gymnasium as gym
import jax
import numpy as np
import pytest

from envs import catalog
from envs.minigrid_world import babyai, cells, levels, verifier
from envs.minigrid_world.compiled_babyai import BabyAI
from shaping.core.words import UNKNOWN, split
from shaping.runtime.env_batch import JaxBatch
from tests.envs.minigrid_world.test_compiled import assert_same_sight

EVERY = [env_id for env_id in gym.registry if babyai.level_of(env_id)]
IDS = [env_id for env_id in EVERY if babyai.is_compiled(babyai.level_of(env_id))]
PADDED = 22  # with no missions either, every level then shares one compiled program


@jax.jit
def compiled_step(world, state, action):
    state, *outcome = world.step(None, state, action)
    return state, *world.observe(state), *outcome


def play_both(env, seed, noise, steps=10**4):
    """Let the bot play, with a share of random actions; return the last step's outcome."""
    real, random = env.unwrapped, np.random.default_rng(seed)
    bank = levels.generate(real, verifier.read, [seed])
    margins = [(0, 0), (0, PADDED - real.height), (0, PADDED - real.width)]
    grid = np.pad(bank.level.grid, margins, constant_values=cells.OUTSIDE)
    world = BabyAI.equal_to(env, bank._replace(level=bank.level._replace(grid=grid)))
    real_obs, real_info = env.reset(seed=seed)
    assert world.missions == (real_obs["mission"],)
    world = world.replace(missions=())
    state = jax.jit(BabyAI.start)(world, 0)
    assert_same_sight(real_obs, real_info, *jax.jit(BabyAI.observe)(world, state))
    advise, action = babyai.bot(env) if noise < 1 else None, None
    for _ in range(steps):
        if advise and (action := advise(action)) is None:
            advise = None
        if not advise or random.random() < noise:
            action = int(random.integers(7))
        real_obs, real_reward, *real_ends, real_info = env.step(action)
        state, *rest = compiled_step(world, state, action)
        obs, info, reward, *ends = jax.device_get(rest)
        assert_same_sight(real_obs, real_info, obs, info)
        assert (reward, ends) == (pytest.approx(real_reward, abs=1e-6), real_ends)
        if any(real_ends):
            break
    return real_reward > 0, *real_ends


def check(env_id, seeds, steps):
    with catalog.make(env_id) as env:
        for seed in seeds:
            play_both(env, seed, 1, steps)
            play_both(env, seed, 0.3, steps)
        return np.mean([play_both(env, seed, 0)[0] for seed in seeds])


@pytest.mark.parametrize("env_id", IDS)
def test_it_equals_babyai_in_random_clumsy_and_winning_play(env_id):
    assert check(env_id, [1], 60) == 1


@pytest.mark.slow
@pytest.mark.parametrize("env_id", IDS)
def test_it_equals_babyai_on_many_levels(env_id):
    assert check(env_id, range(10), 400) >= 0.8


@pytest.mark.parametrize(
    "name", ["PickupDistDebug", "OpenDoorDebug", "OpenRedBlueDoorsDebug", "OpenDoorsOrderN4Debug"]
)
def test_a_wrong_object_fails_a_strict_level(name):
    with catalog.make(next(i for i in IDS if i.startswith(f"BabyAI-{name}-"))) as env:
        assert any(play_both(env, seed, 1) == (False, True, False) for seed in range(20))


def test_the_bot_gives_up_where_it_would_plan_for_ever():
    with catalog.make("BabyAI-UnlockToUnlock-v0") as env:
        env.reset(seed=4)
        advise, action, ended = babyai.bot(env), None, False
        while not ended and (action := advise(action)) is not None:
            ended = any(env.step(action)[2:4])
    assert not ended


def test_a_level_whose_agent_cannot_be_placed_is_drawn_again():
    with catalog.make("BabyAI-SynthS5R2-v0") as env:
        assert env.reset(seed=1741)[0]["mission"]


def test_a_time_limit_of_the_users_cuts_both():
    with catalog.make("BabyAI-PutNextLocal-v0", max_episode_steps=5) as env:
        assert play_both(env, 0, 1) == (False, False, True)


def test_the_four_families_are_compiled_and_no_others():
    families = "BabyAI-GoTo", "BabyAI-Pickup", "BabyAI-Open", "BabyAI-PutNext"
    assert [env_id for env_id in EVERY if env_id.startswith(families)] == IDS
    assert catalog.find("BabyAI-BossLevel-v0").compiled is None


@pytest.mark.parametrize("env_id", [*EVERY[::4], "BabyAI-GoToSeqS5R2-v0", "BabyAI-BossLevel-v0"])
def test_the_policy_reads_each_word_of_a_mission_and_nothing_is_printed(env_id, capsys):
    task = catalog.find(env_id)
    with task.make() as env:
        seen = [env.reset(seed=seed)[0] for seed in range(4)]
        words = task.encoding(env.observation_space).encode(seen)["mission"]
    assert (words > UNKNOWN).sum(axis=1).tolist() == [len(split(obs["mission"])) for obs in seen]
    assert not capsys.readouterr().out


def test_a_mission_is_the_same_text_and_the_same_words_in_compiled_code():
    task = catalog.find("BabyAI-PutNextLocalS5N3-v0", levels=6)
    world = task.compiled.make()
    encoding = task.encoding(world.observation_space)
    with task.make() as env:
        real = [env.reset(seed=seed)[0] for seed in range(6)]
    first = jax.vmap(lambda index: world.observe(world.start(index))[0])
    np.testing.assert_equal(
        jax.device_get(encoding.convert(first(np.arange(6)))), encoding.encode(real)
    )
    missions = {obs["mission"] for obs, _ in JaxBatch(world, 64).reset([0] * 64)}
    assert missions == {obs["mission"] for obs in real}
