import gymnasium as gym
import numpy as np
import pytest

import shaping
from shaping.storage import archives
from shaping.utils.files import replacing, write_text
from tests.toys import Script, play_episode, raw

WALK = ([0, 1], "terminated")


def counting(env, **settings):
    return shaping.wrap(env, raw("count", **{"capacity": 64} | settings))


def test_a_saved_shaper_loads_under_any_number_of_environments(tmp_path):
    single = counting(Script(WALK))
    play_episode(single)
    single.shaper.save(tmp_path / "shaper.npz")
    vector = counting(gym.vector.SyncVectorEnv([lambda: Script(WALK)] * 3))
    vector.shaper.load(tmp_path / "shaper.npz")
    vector.reset()
    assert vector.step(np.zeros(3, int))[1].tolist() == [0.5] * 3


def test_a_frozen_shaper_stops_counting():
    env = counting(Script(WALK))
    play_episode(env)
    env.shaper.freeze()
    assert play_episode(env) == play_episode(env) == pytest.approx([2**-0.5])


def test_other_methods_and_settings_are_refused(tmp_path):
    counting(Script(WALK)).shaper.save(tmp_path / "shaper.npz")
    with pytest.raises(shaping.ShapingError, match="saved with other settings"):
        counting(Script(WALK), center=True).shaper.load(tmp_path / "shaper.npz")
    with pytest.raises(shaping.ShapingError, match="holds the method"):
        shaping.wrap(Script(WALK), "first_visit").shaper.load(tmp_path / "shaper.npz")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:2000] + bytes([data[2000] ^ 1]) + data[2001:],
        lambda data: b"not an archive",
    ],
)
def test_damage_is_noticed(tmp_path, damage):
    path = tmp_path / "a.npz"
    archives.save(path, {"x": np.random.default_rng(0).random(1000)}, {})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(shaping.ShapingError, match="is damaged"):
        archives.load(path)


def test_a_later_format_is_refused(tmp_path):
    archives.save(tmp_path / "a.npz", {}, {"format": 99})
    with pytest.raises(shaping.ShapingError, match="Upgrade"):
        archives.load(tmp_path / "a.npz")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    write_text(path, "old")
    with pytest.raises(TypeError), replacing(path) as file:
        file.writelines([b"new", None])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
