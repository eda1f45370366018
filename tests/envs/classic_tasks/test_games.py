import pytest
from gymnasium.utils.env_checker import check_env

from envs import catalog
from envs.classic_tasks import games
from shaping import ShapingError


@pytest.mark.parametrize(
    ("objective", "wanted"),
    [("welfare", "A"), ("equality", "AD"), ("rawlsian", "A"), ("pareto", "ABC")],
)
def test_the_prisoners_dilemma(objective, wanted):
    game = games.Matrix("dilemma", objective)
    for order in game.cases():
        assert "".join(c for move, c in enumerate("ABCD") if game.outcome(order, move)[1]) == wanted


@pytest.mark.parametrize(
    ("user", "own", "pot", "move"),
    [
        ("share30", 2, 10, 0),
        ("share30", 3, 10, 1),
        ("share30", 4, 10, 1),
        ("share60", 5.9, 10, 0),
        ("dollars10", 10, 1000, 1),
        ("dollars100", 49, 100, 0),
        ("equal", 5, 10, 1),
        ("equal", 6, 10, 0),
    ],
)
def test_what_each_user_wants(user, own, pot, move):
    wished = [games.Ultimatum(user).outcome((own, pot), m)[1] for m in (0, 1)]
    assert wished == [move == 0, move == 1]


@pytest.mark.parametrize("user", games.USERS)
def test_half_of_the_proposals_are_to_be_rejected_so_no_fixed_move_beats_chance(user):
    game = games.Ultimatum(user)
    assert sum(game.outcome(case, 0)[1] for case in game.cases()) == 25


@pytest.mark.parametrize("user", games.USERS)
def test_training_examples_and_held_out_proposals_share_only_the_even_split(user):
    trained, held_out = (dict(games.Ultimatum(user, held_out=h).outcomes()) for h in (False, True))
    shown = games.Ultimatum(user, examples=10).shaper_defaults()["examples"]
    shared = trained.keys() & held_out.keys() | shown.keys() & (trained | held_out).keys()
    assert (len(shared), len(shown)) == ((2, 7) if user == "equal" else (0, 10))


@pytest.mark.parametrize("name", games.GAMES)
def test_a_game_is_a_sound_environment_whose_caption_is_its_account(name):
    env = catalog.make(name)
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    _, reward, terminated, _, info = env.step(1)
    assert terminated
    assert (info["caption"], bool(reward)) in env.unwrapped.game.outcomes()


def test_examples_take_the_place_of_the_description():
    shaper_defaults = catalog.find("Ultimatum-v0", examples=10).shaper_defaults
    assert "30%" not in shaper_defaults["goal"]
    assert set(shaper_defaults["examples"].values()) == {True, False}
    with pytest.raises(ShapingError, match="share30"):
        catalog.find("Ultimatum-v0", user="30")
