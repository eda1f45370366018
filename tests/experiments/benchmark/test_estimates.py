import numpy as np
import pytest
from scipy import stats

from experiments.analysis import estimates


def test_the_interquartile_mean_drops_a_quarter_at_each_end_of_all_runs():
    scores = [np.array([-100.0, 1, 2, 3]), np.array([4.0, 5, 6, 1000])]
    assert estimates.interquartile_mean(scores).value == 3.5


def test_runs_are_resampled_within_their_task():
    # Pooled, these would vary. Within each task there is nothing to vary.
    assert tuple(estimates.interquartile_mean([np.zeros(4), np.ones(4)])) == (0.5, 0.5, 0.5)


def test_the_chance_of_improvement_is_the_mean_of_each_tasks_u_statistic():
    random = np.random.default_rng(0)
    ours, theirs = ([random.integers(4, size=n) / 4 for n in sizes] for sizes in ([5, 3], [4, 6]))
    pairs = zip(ours, theirs, strict=True)
    chances = [stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)) for x, y in pairs]
    assert estimates.improvement(ours, theirs).value == pytest.approx(np.mean(chances))
    assert estimates.improvement(ours, ours).value == 0.5


def test_a_profile_weighs_tasks_equally_whatever_their_runs():
    found = estimates.profile([np.array([0.0, 1]), np.full(6, 0.5)], np.array([-1, 0, 0.5, 1]))
    assert found.value.tolist() == [1, 0.75, 0.25, 0]
    assert (found.low[2], found.high[2]) == (0, 0.5)


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    random = np.random.default_rng(0)
    found = [estimates.interquartile_mean(list(random.normal(size=(3, 10)))) for _ in range(100)]
    assert 85 <= sum(low < 0 < high for _, low, high in found) <= 99


def test_one_run_has_no_interval():
    assert str(estimates.interquartile_mean([np.array([0.25]), np.full(3, 0.25)])) == "0.25"
