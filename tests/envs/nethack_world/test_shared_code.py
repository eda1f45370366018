import sys

import pytest
from nle import nethack

from envs import catalog
from envs.nethack_world.shared_code import regions_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares the code")


def permissions(path):
    return [region.permissions for region in regions_of(path)]


def test_every_game_runs_the_installed_code_on_variables_of_its_own():
    before = permissions(nethack.nethack.DLPATH).count("r-xp")
    with catalog.make("NetHack") as first, catalog.make("NetHack") as second:
        for game in (first, second, first):
            game.reset(seed=0)
        assert permissions(nethack.nethack.DLPATH).count("r-xp") == before + 2
        for game in (first, second):
            own = permissions(game.unwrapped.nethack.dlpath)
            assert "rw-p" in own
            assert "r-xp" not in own
