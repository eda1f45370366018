import pytest

import shaping
from paper_figs import bonus_tuning
from paper_figs.data_files import read_table


@pytest.mark.parametrize("name", bonus_tuning.METHODS)
def test_each_default_scale_is_the_one_that_its_trials_chose(name):
    trials = read_table("bonus_tuning")
    chosen = bonus_tuning.choice(trials[trials["method"] == name])
    assert {key: getattr(shaping.make(name), key) for key in chosen} == chosen
