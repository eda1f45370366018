import numpy as np
import pytest

import shaping
from tests.shaping.methods.exploration.test_equations import Points
from tests.toys import play_episode, raw

ROLLOUT = 16


def visits(points):
    """Return the count that each step was paid for."""
    env = shaping.wrap(Points(points), raw("simhash", capacity=4096), update_every=ROLLOUT)
    return np.round(np.array(play_episode(env)) ** -2).astype(int).tolist()


@pytest.mark.parametrize("size", [1, 2, 40])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e6, -3e7)])
def test_places_along_one_ray_differ_and_keep_their_counts_in_any_units(size, unit, offset):
    near, far = [1, -1] * ROLLOUT, [2, 4, 8, 100, 1e4]
    distances = [0, *near, *far, *[1e4] * 2 * ROLLOUT, 1, 4, 1 + 1e-4]
    counts = visits(offset + unit * np.outer(distances, np.linspace(1, 2, size)))
    assert counts[: len(near)] == np.repeat(np.arange(ROLLOUT) + 1, 2).tolist()
    assert counts[len(near) :][: len(far)] == [1] * len(far)
    assert counts[-3:] == [ROLLOUT + 1, 2, ROLLOUT + 2]


def test_an_entry_that_first_moves_late_gets_its_own_unit_and_disturbs_no_count():
    pacing = [(0, 0), (1, 0)] * ROLLOUT
    counts = visits([(0, 0), *pacing, *[(0, 1e-6), (0, 2e-6)] * ROLLOUT, (1, 0), (0, 5e-6)])
    assert counts[-4:] == [ROLLOUT, ROLLOUT, ROLLOUT + 1, 1]


def test_a_bad_entry_leaves_later_places_new():
    pacing = [(0, 1), (1, 0)] * ROLLOUT
    counts = visits([(np.nan, 0), (np.inf, 1e30), *pacing, (7, 0), (0, 1)])
    assert counts[-2] == 1
    assert counts[-1] > ROLLOUT


def test_noise_and_a_clock_split_few_cells_and_near_places_differ():
    rng, steps = np.random.default_rng(0), 1024
    places = rng.normal(size=(steps + 1, 2)).cumsum(axis=0)
    path = np.concatenate([places, [places[200]] * 50, places[200] + [[4, 0], [0, 4]]])
    points = np.c_[1000 + path, 1e3 * rng.normal(size=(len(path), 3)), np.arange(len(path))]
    env = shaping.wrap(Points(points), raw("simhash", capacity=2**14), update_every=steps)
    counts = np.array(play_episode(env))[-52:] ** -2
    assert np.median(counts[25:50]) > 4  # with each entry weighed alike, the median is 1
    assert counts[50:].max() < np.median(counts[25:50])
