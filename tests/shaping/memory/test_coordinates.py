import numpy as np
import pytest
from gymnasium import spaces

from shaping.memory.coordinates import MOST, Ruler, coordinates

RNG = np.random.default_rng


def weights_of(paths, space=None):
    """``paths`` is ``[episodes, steps, ...]``."""
    space = space or spaces.Box(-np.inf, np.inf, paths.shape[2:])
    flat = coordinates(space, paths.reshape(-1, *paths.shape[2:]))
    points = np.asarray(flat).reshape(*paths.shape[:2], -1)
    parts = np.broadcast_arrays(points[:, :1], points[:, :-1], points[:, 1:])
    start, here, there = (x.reshape(-1, x.shape[-1]) for x in parts)
    return np.asarray(Ruler.create(space).observe(start, here, there, here[:, 0] < 1e30).weights())


def walks(entries, episodes=200, steps=50):
    return RNG(0).normal(size=(episodes, steps, entries)).cumsum(axis=1).astype(np.float32)


def test_constants_clocks_and_noise_get_no_weight():
    paths = walks(5)
    paths[..., 1] = RNG(1).normal(size=(200, 1))  # such as a goal, which differs by episode
    paths[..., 2] = np.arange(50) / 50
    paths[..., 3] = RNG(2).normal(size=(200, 50))
    paths[..., 4] = RNG(3).integers(2, size=(200, 50))
    assert weights_of(paths) == pytest.approx([1, 0, 0, 0, 0], rel=0.03)


def test_counters_and_occasional_noise_get_no_weight_but_flags_do():
    paths, happens = walks(6), RNG(1).random((200, 50)) < 0.2
    paths[..., 1] = happens.cumsum(axis=1)  # a turn, which a bump into a wall does not take
    paths[..., 2] = 100 - abs(RNG(2).normal(size=(200, 50))).cumsum(axis=1)  # fuel
    paths[..., 3] = np.take_along_axis(RNG(3).random((200, 51)), happens.cumsum(axis=1), axis=1)
    paths[..., 4] = happens.cumsum(axis=1) % 2  # a switch
    paths[..., 5] = happens.cumsum(axis=1) > 5  # a key, once it is found
    assert (weights_of(paths) > 0).tolist() == [True, False, False, False, True, True]
    assert weights_of(paths[..., 1:2]) > 0  # as there is nothing else


def test_weights_undo_each_entrys_unit():
    paths, units = walks(3), np.float32([1e-6, 1, 1e9])
    assert weights_of(paths * units) * units == pytest.approx(weights_of(paths), rel=1e-3)


def test_a_position_outweighs_its_velocity():
    # With unit steps a walk has V = (T + 1) / 2, and its sum V / D = about T ** 2 / 6.
    velocity = walks(1, episodes=2000)
    velocity -= velocity[:, :1]
    paths = np.concatenate([velocity.cumsum(axis=1), velocity], axis=2)
    per_step = weights_of(paths) * np.sqrt((np.diff(paths, axis=1) ** 2).mean(axis=(0, 1)))
    assert per_step[0] / per_step[1] == pytest.approx(np.sqrt(50**2 / 6 / 25), rel=0.1)


def test_a_sprite_that_never_rests_is_told_from_a_noisy_tv():
    pixels = np.zeros((30, 12, 16, 16), np.uint8)
    pixels[:, np.arange(12), 8, np.arange(12)] = 255
    pixels[:, :, :4] = RNG(0).integers(256, size=(30, 12, 4, 16))
    weights = weights_of(pixels, spaces.Box(0, 255, (16, 16), np.uint8)).reshape(16, 16)
    assert not weights[:4].any()
    assert weights[8, 3] == weights[15, 15] > 0  # a pixel counts before it first changes


def test_a_lone_symbol_is_never_noise():
    rooms = RNG(0).integers(50, size=(20, 50))
    assert (weights_of(rooms, spaces.Discrete(50)) > 0).all()


def test_neighbouring_symbols_are_no_closer_than_others():
    points = np.asarray(coordinates(spaces.Discrete(500), np.arange(500)))
    apart = np.linalg.norm(points[:, None] - points, axis=-1)
    assert np.diagonal(apart, 1).mean() == pytest.approx(apart.mean(), rel=0.05)
    assert apart[~np.eye(500, dtype=bool)].min() > 0.2 * apart.mean()


@pytest.mark.parametrize("shape", [(210, 160, 3), (4, 84, 84), (4, 64, 64, 3), (100_001,)])
def test_a_large_array_is_averaged_and_its_last_entry_still_counts(shape):
    batch = np.zeros((2, *shape), np.uint8)
    batch[1].flat[-1] = 255
    blank, marked = np.asarray(coordinates(spaces.Box(0, 255, shape, np.uint8), batch))
    assert MOST / 2 < len(blank) < 1.2 * MOST
    assert np.count_nonzero(marked - blank) == 1
