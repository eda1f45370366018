import numpy as np
import pytest

import shaping
from shaping.core.scaling import Clock, Scaled
from tests.toys import Script, play_episode


class Echo(shaping.Shaper):
    name = "echo"

    def score(self, state, transition, record):
        return transition.next_obs[:, 0]


def paid(shaper, *bonuses, episodes=1):
    env = shaping.wrap(Script(([0, *bonuses], "terminated")), shaper, gamma=0.9)
    return [reward for _ in range(episodes) for reward in play_episode(env)]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_normalised_bonus_is_the_same_in_any_unit(unit):
    bonuses = unit * np.array([1, 7, 1])
    assert paid(Scaled(Echo(), 2), *bonuses) == pytest.approx([2, 2.8, 2 / 17**0.5], 1e-4)
    centred = paid(Scaled(Echo(), 2, center=True), *bonuses)
    assert centred == pytest.approx([0, 2, -(2**0.5)], abs=1e-4)


def test_rnds_normalisation_runs_on_across_episodes():
    sums = np.array([1, 1.99, 2.9701, 3.940399])
    rewards = paid(Scaled(Echo(), normalize="return"), 1, 1, episodes=2)
    assert rewards[-1] == pytest.approx(1 / sums.std(), 1e-4)


def test_a_bonus_that_hardly_varies_is_not_blown_up():
    assert np.abs(paid(Scaled(Echo(), center=True), *[1, 1.001] * 5)).max() < 0.01


def test_the_statistics_forget():
    assert paid(Scaled(Echo(), window=2), 1000, *[1] * 60)[-1] == pytest.approx(1, 1e-3)


def test_decay_counts_steps_and_survives_saving(tmp_path):
    def make():
        shaper = Scaled(Echo(), normalize="none", half_life=2)
        return shaping.wrap(Script(([0, 8, 8], "terminated")), shaper)

    first, second = make(), make()
    assert play_episode(first) == pytest.approx([8 / 2**0.5, 4])
    first.shaper.save(tmp_path / "shaper.npz")
    second.shaper.load(tmp_path / "shaper.npz")
    assert play_episode(second)[-1] == pytest.approx(2)


def test_the_clock_counts_single_steps_beyond_32_bits():
    clock = Clock(np.int32([2**13, 2**20 - 1])).advance(np.array([True, True, False]))
    assert clock.laps_and_rest.tolist() == [2**13 + 1, 1]


def test_a_product_is_one_stream_at_the_scale_of_its_first_factor():
    first = {"weight": 2, "normalize": "none", "center": False, "half_life": None}
    shaper = shaping.make(
        "episodic_count*count+tests.toys:Wage",
        episodic_count=first,
        count={"weight": 3, "normalize": "none"},
    )
    env = shaping.wrap(Script(([0, 1, 1], "terminated")), shaper)
    assert play_episode(env) + play_episode(env) == pytest.approx(
        1 + 6 / np.sqrt([1 * 1, 2 * 2, 1 * 3, 2 * 4])
    )
    env.reset()
    assert env.step(0)[-1]["shaping"].keys() == {"count*episodic_count", "wage"}


def test_later_factors_have_a_size_of_one_by_default():
    product = shaping.make("first_visit*count", first_visit={"weight": 2, "center": False})
    assert paid(product, 1, 2, 3) == pytest.approx([2, 2, 2])


def test_e3b_times_rnd_conforms():
    small = {"hidden": (), "dimension": 4}
    shaping.check_shaper(shaping.make("e3b*rnd", e3b=small, rnd=small))


def test_a_potential_is_no_factor():
    shaper = shaping.make("count*potential", potential={"phi": lambda obs: obs[0]})
    with pytest.raises(shaping.ShapingError, match="Add it with"):
        paid(shaper, 1)


def test_an_invariant_product_sums_to_zero():
    shaper = shaping.make("count*first_visit", count={"center": False}, invariant=True)
    rewards = paid(shaper, 1, 2, 3)
    assert rewards[0] > 0
    assert np.polyval(rewards[::-1], 0.9) == pytest.approx(0, abs=1e-6)
