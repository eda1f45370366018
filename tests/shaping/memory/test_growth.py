import gymnasium as gym
import jax
import numpy as np
import pytest

import shaping
from shaping.memory import growth, tables
from shaping.memory.hashing import digest_rows
from shaping.memory.tables import CountTable, ValueTable
from shaping.storage import archives
from tests.toys import Script, play_episode, raw

THERE_AND_AGAIN = ([*range(61), *range(1, 61)], "truncated")
add = jax.jit(CountTable.add)


def small(name, env=None):
    return shaping.wrap(env or Script(THERE_AND_AGAIN), raw(name, capacity=16))


def keys(start, stop):
    return digest_rows(np.arange(start, stop))


def test_every_new_state_pays_once_however_small_the_table_began():
    env = small("first_visit")
    for _ in range(2):
        assert play_episode(env) == [1] * 60 + [0] * 60


def test_counts_stay_exact_through_several_levels():
    table, room, everyone = CountTable.create(16), growth.Room(250), np.ones(250, bool)
    for visit in (1, 2):
        for start in range(0, 12_000, 250):
            table, visits = add(room.reserve(table, 1), keys(start, start + 250), everyone)
            assert (visits == visit).all()
    assert len(table.sizes) > 2


def test_values_stay_with_their_keys():
    state = {"labels": ValueTable.create(16).put(keys(0, 4), np.arange(1.0, 5))}
    grown = growth.Room(100).reserve(state, 1)["labels"]
    assert len(grown.values) == grown.keys.tag.size > 300
    assert grown.get(keys(0, 6)).tolist() == [1, 2, 3, 4, 0, 0]


def test_a_grown_table_is_saved_and_loaded(tmp_path):
    first, second = small("count"), small("count")
    play_episode(first)
    first.shaper.save(tmp_path / "counts.npz")
    second.shaper.load(tmp_path / "counts.npz")
    assert play_episode(second) == pytest.approx([3**-0.5] * 60 + [0.5] * 60)


def test_a_table_at_its_limit_stops_and_keeps_its_counts(tmp_path, monkeypatch):
    env = small("count")
    with monkeypatch.context() as patch:
        patch.setattr(tables, "MAX_SLOTS", 16)
        with pytest.raises(shaping.ShapingError, match=r"outgrow its limit.*coarser key"):
            play_episode(env)
        env.shaper.save(tmp_path / "counts.npz")
    assert archives.load(tmp_path / "counts.npz").arrays["shaper/inner/count"].sum() == 5
    assert play_episode(env)[:6] == pytest.approx([2**-0.5] * 4 + [1, 1])


def test_a_count_stays_at_its_ceiling():
    table, _ = add(CountTable.create(16), keys(0, 1), np.ones(1, bool))
    table = table.replace(count=table.count * np.uint32(2**32 - 2))
    for _ in range(3):
        table, visits = add(table, keys(0, 1), np.ones(1, bool))
        assert visits == 2.0**31


def test_a_table_that_nobody_grows_never_pays_twice():
    table, paid = CountTable.create(16), 0
    for key in [*range(40), *range(40)]:
        table, visits = add(table, keys(key, key + 1), np.ones(1, bool))
        paid += int(visits[0] == 1)
    assert (paid, table.overflows) == (16, 48)


def test_runs_whose_tables_grew_apart_can_share_a_program_again():
    little = add(CountTable.create(16), keys(0, 1), np.ones(1, bool))[0]
    one, other = growth.alike([little, growth.Room(100).reserve(CountTable.create(16), 1)])
    assert jax.tree.map(np.shape, one) == jax.tree.map(np.shape, other)
    assert one.locate(keys(0, 1)) == little.locate(keys(0, 1))


def test_each_environment_has_room_of_its_own():
    env = small("first_visit", gym.vector.SyncVectorEnv([lambda: Script(THERE_AND_AGAIN)] * 2))
    env.reset()
    assert sum(env.step(np.zeros(2, int))[1] for _ in range(120)).tolist() == [60, 60]


def test_explors_learns_about_states_beyond_its_first_capacity(tmp_path):
    def shaped():
        base = Script(([*range(61)], "terminated"), reward=1.0)
        return shaping.wrap(base, shaping.make("explors", capacity=16), update_every=60)

    first, second = shaped(), shaped()
    assert play_episode(first) == [2] * 59 + [1]
    first.shaper.save(tmp_path / "explors.npz")
    second.shaper.load(tmp_path / "explors.npz")
    assert np.count_nonzero(second.shaper.state.shared.reward[:, 0]) == 60
