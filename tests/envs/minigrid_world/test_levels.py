import numpy as np
import pytest

from envs import catalog
from envs.minigrid_world import levels
from shaping import ShapingError
from shaping.storage import archives
from shaping.utils.files import cache_folder


@pytest.fixture
def world():
    return catalog.make("MiniGrid-DoorKey-6x6-v0").unwrapped


def cache_file():
    (path,) = (cache_folder() / "levels").glob("*.npz")
    return path


def test_a_bank_holds_the_levels_of_the_first_seeds_and_is_made_once(world, monkeypatch):
    made = levels.bank(world, levels.read, 20)
    world.reset(seed=7)
    assert np.array_equal(made.grid[7] & 15, world.grid.encode()[..., 0].T)
    monkeypatch.delattr(levels, "tqdm")
    np.testing.assert_equal(levels.bank(world, levels.read, 20), made)


@pytest.mark.parametrize("harm", ["cut", "empty", "flipped", "older", "later"])
def test_a_damaged_or_outdated_bank_is_rebuilt(world, harm):
    made, path = levels.bank(world, levels.read, 20), cache_file()
    data, wrong = (
        path.read_bytes(),
        {name: np.zeros_like(part) for name, part in made._asdict().items()},
    )
    recipe = archives.load(path).document["recipe"]
    if harm == "older":
        archives.save(path, wrong, {"recipe": recipe | {"versions": {"minigrid": "2.0"}}})
    elif harm == "later":
        archives.save(path, wrong, {"recipe": recipe, "format": 99})
    else:
        flipped = data[:300] + bytes([data[300] ^ 1]) + data[301:]
        path.write_bytes({"cut": data[:-50], "empty": b"", "flipped": flipped}[harm])
    np.testing.assert_equal(levels.bank(world, levels.read, 20), made)
    np.testing.assert_equal(archives.load(path).arrays, made._asdict())


def test_a_cache_that_cannot_be_written_names_the_remedy(world, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RL_SHAPING_CACHE", str(tmp_path / "file"))
    with pytest.raises(ShapingError, match="Set RL_SHAPING_CACHE"):
        levels.bank(world, levels.read, 5)


def test_other_arguments_get_another_bank(world):
    levels.bank(world, levels.read, 5)
    larger = catalog.make("MiniGrid-DoorKey-6x6-v0", size=7).unwrapped
    assert levels.bank(larger, levels.read, 5).grid.shape == (5, 7, 7)


def test_overlap_counts_repeated_layouts():
    def overlap(env_id, seeds):
        return catalog.find(env_id, levels=10).compiled.report(seeds)["level_overlap"]

    assert overlap("MiniGrid-Empty-5x5-v0", [2**31]) == 1
    assert overlap("MiniGrid-MultiRoom-N7-S4-v0", [3, 2**31, 2**31 + 1, 10]) == 0.25
