import pandas as pd

from paper_figs.measuring import mean_and_interval, steps_to


def test_a_milestone_needs_a_full_window_of_episodes():
    episodes, success = [100, 0, 100, 100, 100], [0.7, None, 0.0, 0.5, 0.4]
    metrics = pd.DataFrame({"step": range(1, 6), "episodes": episodes, "episode/success": success})
    assert [steps_to(rate, metrics) for rate in (0.3, 0.4, 0.5)] == [3, 5, None]


def test_a_mean_that_rounds_to_zero_has_no_sign():
    assert mean_and_interval(pd.Series([-0.001]), 2) == "0.00"
