"""The compiled MiniGrid against the real one, step for step."""

import gymnasium as gym
import jax
import numpy as np
import pytest
from minigrid.core.grid import Grid
from minigrid.core.world_object import Wall

from envs import catalog
from envs.minigrid_world import cells, levels, sight
from envs.minigrid_world.compiled import MiniGrid
from envs.minigrid_world.families import family_of
from tests.envs.minigrid_world.solver import solve

IDS = [env_id for env_id in gym.registry if family_of(env_id)]
PADDED = 25  # every grid is padded to this size in the quick test, so that it compiles once


@jax.jit
def compiled_step(world, state, action):
    state, *outcome = world.step(None, state, action)
    return state, *world.observe(state), *outcome


def assert_same_sight(real_obs, real_info, obs, info):
    assert np.array_equal(obs["image"], real_obs["image"])
    assert obs["direction"] == real_obs["direction"]
    assert tuple(info["count_key"]) == real_info["count_key"]
    assert info["is_success"] == real_info["is_success"]
    assert info["caption"].options[info["caption"].index] == real_info["caption"]


def play_both(env_id, seed, actions_of, pad=True, **kwargs):
    """Play one episode in both; return the real one's observations and last ``info``."""
    with catalog.make(env_id, **kwargs) as env:
        real, attribute = env.unwrapped, family_of(env_id).target
        bank = levels.generate(real, levels.with_target(attribute), [seed])
        if pad:
            margins = [(0, 0), (0, PADDED - real.height), (0, PADDED - real.width)]
            outside = cells.OUTSIDE
            bank = bank._replace(grid=np.pad(bank.grid, margins, constant_values=outside))
        world = MiniGrid.equal_to(env, bank)
        real_obs, real_info = env.reset(seed=seed)
        assert world.missions == (real_obs["mission"],)
        world = world.replace(missions=())  # or else each would compile anew
        state = jax.jit(type(world).start)(world, 0)
        assert_same_sight(real_obs, real_info, *jax.jit(type(world).observe)(world, state))
        seen = [real_obs]
        for action in actions_of(real, getattr(real, attribute) if attribute else None):
            real_obs, real_reward, *real_ends, real_info = env.step(int(action))
            state, *rest = compiled_step(world, state, int(action))
            obs, info, reward, *ends = jax.device_get(rest)
            assert_same_sight(real_obs, real_info, obs, info)
            assert (reward, ends) == (pytest.approx(real_reward, abs=1e-6), real_ends)
            seen.append(real_obs)
            if any(real_ends):
                break
        return seen, real_info


def randomly(seed, steps):
    return lambda *_: np.random.default_rng(seed).integers(7, size=steps)


def clumsily(seed):
    """Solve the level, with bursts of random actions, which reach what lies behind locked doors."""

    def actions(world, target):
        rng = np.random.default_rng(seed)
        for _ in range(12):
            yield from (a for _, a in zip(range(15), solve(world, target), strict=False))
            yield from rng.integers(7, size=8)

    return actions


@pytest.mark.parametrize("env_id", ["MiniGrid-KeyCorridorS3R3-v0", "MiniGrid-DoorKey-8x8-v0"])
def test_the_pixels_are_those_that_minigrid_draws(env_id):
    task = catalog.find(env_id, encoding="pixels")
    with task.make() as env:
        encoding, world = task.encoding(env.observation_space), env.unwrapped
        seen, drawn = [env.reset(seed=0)[0]], [world.get_frame(tile_size=8, agent_pov=True)]
        for action in solve(world, family_of(env_id).target):
            seen.append(env.step(action)[0])
            drawn.append(world.get_frame(tile_size=8, agent_pov=True))
    assert np.array_equal(encoding.encode(seen), drawn)
    assert np.array_equal(jax.jit(encoding.convert)(encoding.gather(seen)), drawn)


def check(env_id, seeds, random_steps, pad):
    task, wins = catalog.find(env_id), 0
    with task.make() as env:
        encoding = task.encoding(env.observation_space)
    for seed in seeds:
        play_both(env_id, seed, randomly(seed, random_steps), pad)
        play_both(env_id, seed, clumsily(seed), pad)
        seen, info = play_both(env_id, seed, solve, pad)
        wins += info["is_success"]
        images = np.array([obs["image"] for obs in seen])
        assert np.array_equal(encoding.encode(seen)["things"] == 0, images[..., 0] == 0)
    return wins


@pytest.mark.parametrize("env_id", IDS)
def test_it_equals_minigrid_in_random_clumsy_and_winning_play(env_id):
    assert check(env_id, [1], 100, pad=True) == 1


@pytest.mark.slow
@pytest.mark.parametrize("env_id", IDS)
def test_it_equals_minigrid_on_many_levels(env_id):
    # Some levels of ObstructedMaze's v0 have no solution.
    assert check(env_id, range(5), 400, pad=False) >= 3


def test_every_family_of_the_manual_is_covered():
    names = "Empty FourRooms DoorKey MultiRoom KeyCorridor ObstructedMaze Unlock Lava Crossing"
    named = [i for i in gym.registry if i.startswith("MiniGrid") and "WFC" not in i]
    wanted = {i for i in named if any(name in i for name in [*names.split(), "DistShift"])}
    assert wanted == set(IDS) >= {"MiniGrid-MultiRoom-N7-S4-v0", "MiniGrid-MultiRoom-N7-S8-v0"}


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("MiniGrid-Empty-5x5-v0", {"agent_start_pos": [2, 2]}),  # sees beyond the edge
        ("MiniGrid-KeyCorridorS3R1-v0", {"agent_view_size": 3}),  # is wider than it is high
        ("MiniGrid-DoorKey-6x6-v0", {"agent_view_size": 9, "max_steps": 30}),
        ("MiniGrid-DoorKey-6x6-v0", {"max_episode_steps": 25}),
    ],
)
def test_it_follows_minigrids_arguments(env_id, kwargs):
    for actions in (solve, randomly(0, 200)):
        play_both(env_id, 0, actions, pad=False, **kwargs)


def test_opening_the_wanted_box_destroys_it():
    def spoil(world, target):
        for action in solve(world, target):
            if action == world.actions.pickup and world.grid.get(*world.front_pos) is target:
                yield from (world.actions.toggle, world.actions.pickup)
                return
            yield action

    seen, info = play_both("MiniGrid-UnlockPickup-v0", 0, spoil)
    assert not info["is_success"]
    assert cells.BOX in seen[-3]["image"][..., 0]
    assert cells.BOX not in seen[-1]["image"][..., 0]


def test_line_of_sight_equals_minigrids_among_random_walls():
    rng = np.random.default_rng(0)
    walls = rng.random((500, 7, 7)) < rng.random((500, 1, 1))
    for opaque, ours in zip(walls, np.asarray(jax.vmap(sight.visible)(walls)), strict=True):
        grid = Grid(7, 7)
        for x, y in np.argwhere(opaque):
            grid.set(x, y, Wall())
        assert np.array_equal(grid.process_vis((3, 6)), ours)
