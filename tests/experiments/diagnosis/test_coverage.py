"""Coverage and the kept entries, on paths whose extent is known."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces

from agents.interface import Trace
from experiments.diagnosis import coverage, entries
from experiments.diagnosis.exploration import Exploration
from experiments.diagnosis.sampling import Sample, is_sampled
from experiments.plots.visits import _edges

T, B = 32, 16


def trace(obs=(), reward=0.0, terminated=False):
    ends = np.broadcast_to(terminated, (T, B))
    return Trace(obs, np.broadcast_to(reward, (T, B)).astype(float), ends, ends, None)


def walk(seed, size=1):
    """Random walks that stay between 0 and 1."""
    rng = np.random.default_rng(seed)
    free = rng.uniform(0, 2, (B, size)) + rng.normal(0, 0.03, (T, B, size)).cumsum(axis=0)
    return abs(free % 2 - 1)


def counts(rollouts, space=None):
    space = space or spaces.Box(-np.inf, np.inf, rollouts[0].shape[2:], np.float64)
    counter = coverage.coverage_of(space, {})
    return [counter.add(Sample.of(trace(obs))) or counter.count for obs in rollouts]


@pytest.mark.parametrize("most", [coverage.MOST, 64])
def test_ten_times_the_ground_is_about_ten_times_the_coverage(most, monkeypatch):
    monkeypatch.setattr(coverage, "MOST", most)
    found = counts([walk(i) + i for i in range(10)])
    assert found[0] == coverage.FIRST
    assert found[-1] == pytest.approx(10 * coverage.FIRST, rel=0.25)


def test_a_sprite_that_reaches_new_places_adds_to_the_coverage():
    def frames(side):
        places = (walk(side, 2) * side).astype(int)
        return np.uint8(255) * np.eye(144, dtype=np.uint8)[places @ (12, 1)].reshape(T, B, 12, 12)

    first, last = counts([frames(6), frames(12)], spaces.Box(0, 255, (12, 12), np.uint8))
    assert coverage.FIRST <= first < last / 1.5


def test_the_same_ground_adds_little():
    assert counts([walk(i) for i in range(10)])[-1] <= 1.25 * coverage.FIRST


def test_units_offsets_noise_and_clocks_do_not_count():
    plain, rng = [walk(i) + i for i in range(5)], np.random.default_rng(0)
    clock = np.broadcast_to(np.arange(T)[:, None, None], (T, B, 1))
    other = [
        np.concatenate([1e3 * x + 1e12, rng.normal(size=(T, B, 3)), clock + T * i], axis=2)
        for i, x in enumerate(plain)
    ]
    assert counts(other) == pytest.approx(counts(plain), abs=2)


def test_an_entry_that_first_moves_late_counts():
    carrying = [np.concatenate([walk(0), np.full((T, B, 1), key)], axis=2) for key in (0, 1e-6)]
    before, after = counts(carrying)
    assert after == pytest.approx(2 * before, rel=0.25)


def test_symbols_are_counted_exactly():
    pairs = np.stack(np.divmod(np.arange(T * B).reshape(T, B), 50), axis=2)
    assert counts([pairs % 7, pairs % 7, pairs], spaces.MultiDiscrete([50, 50])) == [49, 49, T * B]


def test_a_sample_pairs_steps_only_within_an_episode():
    times = np.broadcast_to(np.arange(T)[:, None], (T, B))
    sample = Sample.of(trace(times, terminated=times == 9))
    assert (sample.start == 10 * (sample.here >= 10)).all()
    assert (sample.continues == ~np.isin(sample.here, [9, T - 1])).all()
    assert (sample.there - sample.here)[sample.continues].tolist() == [1] * (T - 2) * B


@pytest.mark.parametrize(("rollouts", "period"), [*itertools.product([400, 1000, 5000], [2, 4, 5])])
def test_the_sampled_rollouts_show_every_part_of_an_episode(rollouts, period):
    chosen = np.array([i for i in range(rollouts) if is_sampled(i, rollouts)])
    assert chosen[0] == 0
    assert len(chosen) == pytest.approx(100, abs=3)
    assert np.bincount(chosen % period).min() > 70 / period


def test_the_default_map_shows_two_different_positions(monkeypatch):
    monkeypatch.setattr(entries, "KEPT", 6 * T * B)
    place, box = walk(0, 2), spaces.Box(-np.inf, np.inf, (2,))
    obs = {"a": np.gradient(place, axis=0), "b": place, "c": place}
    space = spaces.Dict(a=box, b=box, c=box, image=spaces.Box(0, 255, (8, 8), np.uint8))
    kept = entries.Entries(space, {})
    for step in range(4):
        kept.add(
            np.full(T * B, step),
            Sample.of(trace(obs | {"image": np.zeros((T, B, 8, 8), np.uint8)})),
        )
    assert kept.arrays["names"].tolist() == ["a.0", "a.1", "b.0", "b.1", "c.0", "c.1"]
    assert entries.slowest_pair(kept.arrays) == [2, 3]
    assert np.bincount(kept.arrays["steps"]).tolist() == [T * B // 4] * 4


def test_each_cell_of_a_small_grid_gets_one_bin():
    assert _edges(np.array([2.0, 4, 8, 4])).tolist() == [1, 3, 5, 7, 9]
    assert _edges(np.zeros(3)).tolist() == [-0.5, 0.5]


_ONCE = np.arange(T * B).reshape(T, B) == 77
_COSTS = -np.random.default_rng(0).uniform(0, 0.1, (T, B))


@pytest.mark.parametrize(
    ("ordinary", "last", "paid"),
    [
        (trace(), trace(), False),
        (trace(), trace(reward=1e-3 * _ONCE), True),
        (trace(), trace(reward=-1.0 * _ONCE, terminated=_ONCE), False),
        (trace(reward=-1), trace(reward=-1), False),
        (trace(reward=-1), trace(reward=-1, terminated=_ONCE), True),
        (trace(reward=_COSTS), trace(reward=0), False),
        (trace(reward=_COSTS), trace(reward=100 * _ONCE, terminated=_ONCE), True),
        (trace(reward=-walk(0)[..., 0]), trace(reward=-1), True),
    ],
    ids=["zeros", "prize", "death", "steps", "exit", "idling", "goal", "dense"],
)
def test_a_task_has_paid_once_a_step_earns_more_than_ordinary_ones(ordinary, last, paid):
    exploration = Exploration(spaces.Tuple([]), 10**4)
    for step, rollout in enumerate([ordinary] * 5 + [last]):
        exploration.add(step * T * B, rollout, {})
    assert exploration.has_paid(0.99) is paid
