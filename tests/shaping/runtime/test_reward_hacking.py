import dataclasses
import json
import warnings

import numpy as np
import pytest

from shaping.runtime.reward_hacking import RewardHackingMonitor


def follow(task, shaped, noise=0.0, seed=0):
    """Return the periods in which it warned, and those that were the best so far."""
    watch, random, warned, best = RewardHackingMonitor(), np.random.default_rng(seed), [], []
    for period, means in enumerate(zip(task, shaped, strict=True)):
        for _ in range(10):
            watch.add(0, 0.0, 2.0 * means[1])
            watch.add(4, 4 * (means[0] + noise * random.normal()), 2.0 * means[1])
        watch = RewardHackingMonitor(**json.loads(json.dumps(dataclasses.asdict(watch))))
        with warnings.catch_warnings(record=True, action="always") as caught:
            best += [period] * watch.close_period(period)
        warned += [period] * len(caught)
    assert [p.shaped for p in watch.periods] == pytest.approx(list(shaped))
    return warned, best


def test_it_warns_once_after_three_diverging_periods():
    assert follow([0, 0.8, 0.5, 0.5, 0.4, 0.1], range(6)) == ([4], [0, 1])


@pytest.mark.parametrize(
    ("task", "shaped"),
    [
        ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4]),
        ([4, 3, 2, 1, 0], [4, 3, 2, 1, 0]),
        ([0, 9, 2, 2, 9, 2], [0, 1, 2, 3, 4, 5]),
        ([0, 9, 8.5, 8.5, 8.5], [0, 1, 2, 3, 4]),
    ],
)
def test_other_curves_pass(task, shaped):
    assert follow(task, shaped)[0] == []


def test_noise_is_seldom_taken_for_a_fall():
    assert sum(len(follow([0] * 20, range(20), 1, seed)[0]) for seed in range(100)) <= 3
