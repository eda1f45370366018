import numpy as np
import pytest

import shaping
from shaping.core.features import number
from tests.toys import Script, mentions_goal, play_episode


class Arrival(shaping.Shaper):
    """Pays the next observation."""

    def features(self):
        return shaping.Feature(lambda obs: obs[0], number)

    def score(self, state, transition, record):
        return transition.next_features


def rewards(episodes, gamma, **settings):
    env = shaping.wrap(Script(*episodes), shaping.guard(Arrival(), invariant=settings), gamma=gamma)
    return [play_episode(env) for _ in episodes]


@pytest.mark.parametrize(
    ("bonuses", "settings", "expected"),
    [
        ([1, 0.5, 0.25, 2], {}, [1, -0.611111, -0.305556, -0.277778]),
        ([1, 0.5, 0.25, 2], {"delay": 4}, [1, 0.5, 0.25, -2.266804]),
        ([0.5, 0, -0.25, 1.5], {"delay": 4}, [0.5, 0, -0.25, -0.408093]),
        ([1, 0.5, 0.25, 2], {"delay": 4, "centered": True}, [1, -0.5, -0.5, -0.198903]),
    ],
)
def test_the_worked_examples(bonuses, settings, expected):
    (paid,) = rewards([([0, *bonuses], "terminated")], 0.9, **settings)
    assert paid == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("settings", [{}, {"delay": 3}, {"delay": 20, "centered": True}])
def test_every_episodes_discounted_shaping_is_zero(settings):
    rng = np.random.default_rng(0)
    episodes = [
        (rng.normal(size=rng.integers(2, 30)).tolist(), rng.choice(["terminated", "truncated"]))
        for _ in range(30)
    ]
    paid = rewards(episodes, 0.9, **settings)
    assert max(map(max, paid)) > 1
    for episode in paid:
        assert np.polynomial.polynomial.polyval(0.9, episode) == pytest.approx(0, abs=1e-4)


def test_a_delay_whose_repayment_would_explode_is_refused():
    assert rewards([([0, 1], "terminated")], 0.99, delay=640) == [[0]]
    with pytest.raises(shaping.ShapingError, match="Set the delay to 687 or less"):
        rewards([([0, 1], "terminated")], 0.99, delay=2560)


def test_a_sum_keeps_its_streams_and_a_judge_its_labels(tmp_path):
    oni = shaping.make("oni", goal="1", judge=mentions_goal, synchronous=True)
    shaper = shaping.guard(shaping.combine(arrival=Arrival(), oni=oni), invariant={"gamma": 0.5})
    env = shaping.wrap(Script(([0, 1, 2], "terminated")), shaper, update_every=1)
    play_episode(env)
    env.shaper.save(tmp_path / "saved")
    env.shaper.load(tmp_path / "saved")
    env.reset()
    paid = [env.step(0)[-1]["shaping"] for _ in range(2)]
    assert paid == [
        {"arrival": 1, "oni": pytest.approx(0.4)},
        {"arrival": -2, "oni": pytest.approx(-0.8)},
    ]


def test_it_is_a_setting_of_every_method():
    shaper = shaping.make("count", weight=2, invariant={"delay": 3})
    assert shaper == shaping.guard(shaping.make("count", weight=2), invariant={"delay": 3})
    assert shaping.make("count", invariant=True).delay == 1
