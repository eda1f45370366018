import jax
import numpy as np
import pytest
from gymnasium import spaces

import shaping
from shaping import Choice
from shaping.memory.count_keys import fitted_key, key_feature
from shaping.memory.hashing import digest, digest_rows
from shaping.memory.tables import CountTable
from shaping.storage import archives
from tests.toys import Script, play_episode, raw

OPEN = spaces.Box(-np.inf, np.inf, (3,))
ROOMS = ("hall", "attic", "cellar")


def reader(space=OPEN, lifelong=False):
    feature = key_feature(fitted_key(None, space), lifelong)
    return lambda obs: feature.read(obs, {})


def distinct(observations, space=OPEN):
    read = reader(space)
    return len({read(obs).tobytes() for obs in observations})


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_noise_around_one_place_is_one_state(dtype):
    noisy = np.random.default_rng(0).normal([0, 0.5, -7], 1e-3, (200, 3)).astype(dtype)
    assert distinct(noisy) == 1
    assert distinct({"arm": (row, 2)} for row in noisy) == 1


@pytest.mark.parametrize("step", [1, 2**20, 0.5, 0.01, 0.001, 1 / 255, 1 / 64, 1 / 7, np.pi / 8])
def test_levels_stay_apart(step):
    assert distinct(np.float32([k * step, 0, 1]) for k in range(100)) == 100


def test_narrow_bounds_make_finer_cells():
    drift = np.random.default_rng(0).uniform(0, 1e-3, (500, 1)).astype(np.float32)
    space = spaces.Dict(arm=spaces.Tuple([spaces.Box(0, 1e-3, (1,))]))
    assert 200 < distinct(({"arm": (row,)} for row in drift), space) < 270


def test_text_counts_at_any_depth_and_alike_in_compiled_code():
    def shown(first, second):
        return {"room": first, "bag": (np.float32([0.123456, 2]), {"note": second})}

    read = reader(lifelong=True)
    compiled = jax.jit(lambda i, j: read(shown(Choice(i, ROOMS), Choice(j, ROOMS))))
    pairs = list(np.ndindex(3, 3))
    on_host = [read(shown(ROOMS[i], ROOMS[j])).tolist() for i, j in pairs]
    assert [compiled(*pair).tolist() for pair in pairs] == on_host
    assert len({tuple(key[:2]) for key in on_host}) == 9


def test_measurements_hash_alike_alone_in_rows_and_in_compiled_code():
    space = spaces.Box(np.float32([-1, -np.inf]), np.float32([1, np.inf]))
    rows = np.random.default_rng(0).uniform(-1, 1, (50, 2)).astype(np.float32)
    rows[:4] = [[0.1, 0.25], [1, 3e38], [np.nan, 0.3], [0.3333, -np.inf]]
    feature = key_feature(fitted_key(None, space))
    alone = [feature.encode(row).tolist() for row in rows]
    assert feature.encode_rows(rows).tolist() == alone
    assert jax.jit(jax.vmap(feature.encode))(rows).tolist() == alone


def test_large_numbers_stay_apart():
    numbers = [-1, 2**32 - 1, -(2**31), 2**31, 2**31 - 1, 0.5, 0x3F000000, 0x4F000000, 2**63]
    numbers += [-(2**63), 2**64 - 1, 2**64, 2**53, 2**53 + 1, np.inf, 0x7F800000, 1e8, 1e8 + 0.5]
    assert len({digest(number).tobytes() for number in numbers}) == len(numbers)
    boards = [np.int64([-1, 2**40]), np.uint64([2**64 - 1, 2**40]), np.int64([-1, 2**41])]
    assert len({digest(board).tobytes() for board in boards}) == 3
    assert len(np.unique(digest_rows(np.int64([[-1], [2**32 - 1]])), axis=0)) == 2


@pytest.mark.parametrize("number", [2**31, -(2**31), 2**30, 2**32 - 256])
def test_a_large_number_is_one_key_in_every_type(number):
    narrow = np.uint32(number) if number > 0 else np.int32(number)
    keys = [digest(kind(number)) for kind in (int, float, np.float32)]
    keys += [jax.jit(digest)(each) for each in (narrow, np.float32(number))]
    assert len({tuple(key.tolist()) for key in keys}) == 1


def test_wide_arrays_agree_between_types():
    assert len({digest(np.array([2**40, 3], kind)).tobytes() for kind in "qQd"}) == 1


def test_a_table_of_format_1_goes_on_counting_what_it_held(tmp_path):
    room, table, one = {"lamp": 1, "room": "hall"}, CountTable.create(16), np.ones(1, bool)
    table, _ = table.add(digest({"lamp": 1})[None], one)  # which left out the text
    archives.save(tmp_path / "old.npz", {"counts": table}, {"format": 1})
    table = archives.load(tmp_path / "old.npz").fill({"counts": CountTable.create(16)})["counts"]
    archives.save(tmp_path / "new.npz", {"counts": table}, {})
    table = archives.load(tmp_path / "new.npz").fill({"counts": CountTable.create(16)})["counts"]
    read, add, counts = reader(lifelong=True), jax.jit(CountTable.add), []
    for obs in room, room | {"lamp": 0}, {"lamp": 0, "room": "attic"}, room:
        table, visits = add(table, read(obs)[None], one)
        counts += visits.tolist()
    assert counts == [2, 1, 1, 3]


def test_a_first_state_without_a_key_is_no_real_state():
    class Silent(Script):
        def reset(self, **options):
            return super().reset(**options)[0], {}

    env = shaping.wrap(Silent(([0, 0, 1, 0], "truncated")), raw("first_visit", key="number"))
    assert play_episode(env) == play_episode(env) == [1, 1, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_level_is_one_state_by_whatever_steps_it_is_reached(dtype):
    moves = np.random.default_rng(0).choice([-1, 1], (60, 3))
    places = np.cumsum(dtype(0.1) * moves.astype(dtype), axis=0) + dtype(0.1)
    read, cells = reader(), np.cumsum(moves, axis=0)
    for place, cell in zip(places, cells, strict=True):
        assert read(place).tolist() == read(np.float32((cell + 1) / 10)).tolist()
