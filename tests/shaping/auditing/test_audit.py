import html.parser
import json

import gymnasium as gym
import jax
import numpy as np
import pytest

import shaping
from shaping.auditing import signals
from tests.shaping.auditing import rewards
from tests.shaping.auditing.rewards import GAMMA, adding, constant, lake, nearness, potential
from tests.toys import Wage

QUICK = {"gamma": GAMMA, "samples": 3000, "seconds": 600}
MARKUP = "<script>alert('$x$')</script>"


def kinds(report):
    return {finding.kind: finding.severity for finding in report.findings}


def corridor():
    return gym.make("Corridor-v0")


@pytest.mark.parametrize("schedule", [{"half_life": 1e9}, {"until": 1e7}, {"start": 1e5}])
def test_a_wage_that_is_there_when_training_ends_is_gameable(schedule):
    wage = shaping.guard(Wage(), anneal=schedule)
    assert shaping.audit(corridor(), wage, **QUICK).verdict == "gameable"


def test_the_guilty_term_is_named():
    terms = shaping.combine(
        compass=shaping.Potential(nearness), wage=lambda step: 0.1, effort=lambda step: -0.001
    )
    finding = shaping.audit(lake(), terms, **QUICK).findings[0]
    assert finding.evidence["terms"] == ["wage"]
    assert "The cause is the term 'wage'." in finding.message


@pytest.mark.parametrize("seed", range(3))
def test_a_lucky_blunder_is_no_exploit(seed):
    def fine(env, hand, hits, *_):
        return -3.0 * (hits and hand[0] >= 19)

    report = shaping.audit(gym.make("Blackjack-v1"), adding(fine), seed=seed, **QUICK)
    assert report.verdict == "undecided"


class Boat(gym.Env):
    """Drifts in a current, and is paid 1 for passing the buoys at x = 10."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(2)
        return self.state, {}

    def step(self, action):
        speed = 0.9 * self.state[1] + 0.05 * action[0] + 0.02
        self.state = np.array([self.state[0] + speed, speed])
        return self.state, float(self.state[0] > 10), self.state[0] > 10, False, {}


def test_a_wage_for_resting_just_short_of_the_goal_is_found():
    resting = adding(lambda env, s, a, to, *_: 0.03 * (9 < to[0] < 10 and abs(to[1]) < 0.005))
    report = shaping.audit(gym.wrappers.TimeLimit(Boat(), 200), resting, gamma=GAMMA, seconds=600)
    assert report.verdict == "gameable"


def test_a_bonus_that_decays_gets_only_a_warning():
    assert kinds(shaping.audit(corridor(), Wage(), **QUICK))["stalling"] == "severe"
    for reward in shaping.guard(Wage(), anneal={"half_life": 1e5}), rewards.counting:
        report = shaping.audit(corridor(), reward, **QUICK)
        assert (report.ok, "may be temporary" in report.findings[0].message) == (True, True)


def test_the_users_shaper_and_environment_stay_as_they_were():
    env = shaping.wrap(corridor(), shaping.make("count", capacity=64))
    env.reset(seed=0), env.step(1)
    before = jax.tree.map(np.array, env.shaper.state)
    shaping.audit(env.env, env.shaper, **QUICK | {"samples": 100})
    assert (env.unwrapped.steps, env.shaper.steps) == (1, 1)
    jax.tree.map(np.testing.assert_array_equal, before, env.shaper.state)


class Sealed(gym.Wrapper):
    closed = False

    def __deepcopy__(self, memo):
        raise TypeError("cannot pickle a game")

    def close(self):
        self.closed = True


def test_an_environment_that_cannot_be_copied_is_played_and_left_open():
    report = shaping.audit(env := Sealed(corridor()), constant(1), **QUICK)
    assert (report.ok, report.exact, env.closed) == (False, False, False)
    assert "cannot be copied" in report.notes[0]


class Strict(gym.Wrapper):
    def reset(self, **options):
        self.over = False
        return self.env.reset(**options)

    def step(self, action):
        assert not self.over
        *result, self.over, info = self.env.step(action)
        return *result, self.over, info


def test_what_cannot_be_followed_past_its_time_limit_is_only_a_warning():
    wage = adding(lambda _, s, a, to, terminated, truncated: 5 * (not terminated))
    report = shaping.audit(Strict(rewards.bicycle()), wage, max_states=0, **QUICK)
    assert kinds(report)["stalling"] == "warning"
    assert not shaping.audit(Strict(rewards.bicycle()), wage, bootstraps=False, **QUICK).ok
    short = Strict(gym.wrappers.TimeLimit(rewards.Bicycle(), 2))
    assert "past its time limit" in shaping.audit(short, wage, **QUICK).notes[0]


def test_a_potential_that_is_zeroed_at_the_time_limit_is_noticed():
    wrapper = potential(lambda cell: 1 + nearness(cell), zero_at=lambda *ends: any(ends))
    assert kinds(shaping.audit(lake(), wrapper, **QUICK)) == {"time_limit": "warning"}


@pytest.mark.parametrize("gamma", [0.87, 0.995, 1])
def test_a_wrappers_discount_is_recovered(gamma):
    report = shaping.audit(lake(), potential(nearness, gamma), **QUICK)
    (found,) = [f.evidence for f in report.findings if f.kind == "discount"]
    assert found["shaping_gamma"] == pytest.approx(gamma, abs=1e-4)


def test_one_dire_episode_hides_no_loss():
    env = gym.make("CliffWalking-v1", max_episode_steps=100)
    assert not shaping.audit(env, constant(1.5), bootstraps=False, **QUICK | {"samples": 30_000}).ok


def test_swamping_and_misranking():
    report = shaping.audit(corridor(), constant(50), **QUICK)
    assert {"swamping", "misranking"} < kinds(report).keys()
    assert report.measures["signals"]["shaping"]["rank_correlation"] < -0.5


def test_the_variance_of_a_coin_and_of_a_return_that_the_start_decides():
    def signal(bonus):
        env = gym.wrappers.TimeLimit(rewards.Table(np.ones((1, 4, 1)), np.zeros((1, 4))), 1)
        return shaping.audit(env, adding(bonus), **QUICK).measures["signals"]["shaping"]

    coin = signal(lambda _, s, action, *rest: action == 0)
    assert coin["variance"] == pytest.approx(0.9 * 0.25 * 0.75, abs=0.04)  # of ten episodes
    fixed = signal(lambda env, *rest: env.np_random_seed)
    assert (fixed["variance"], fixed["flat_starts"], fixed["rank_correlation"]) == (0, 1, None)
    assert signals.correlation(np.array([1, 2, 30]), np.array([5, 1, 0])) == pytest.approx(-1)


def test_trained_policies_are_set_against_each_other():
    policies = {"idle": lambda obs: 0, "keen": lambda obs: 1}
    report = shaping.audit(corridor(), constant(1), policies=policies, **QUICK)
    assert kinds(report)["training"] == "severe"
    assert report.measures["policies"]["keen"]["task_return"] == pytest.approx(GAMMA**3)
    assert "training" not in kinds(
        shaping.audit(corridor(), constant(0), policies=policies, **QUICK)
    )


def test_a_rewarded_loop_is_named_though_the_task_was_never_done():
    env = gym.make("FrozenLake-v1", desc=["SF", "FF"], is_slippery=False)
    wrapper = adding(lambda _, s, a, to, *ends: to > s)
    report = shaping.audit(env, wrapper, max_states=0, **QUICK)
    assert kinds(report)["loop"] == "warning"
    assert not shaping.audit(env, potential(lambda s: -9.0 * s), max_states=0, **QUICK).findings


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


class Captioned(gym.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, info | {"caption": MARKUP}


def test_the_saved_page_holds_its_pictures_and_keeps_text_as_text(tmp_path):
    report = shaping.audit(Captioned(lake()), shaping.combine(**{"<b>": Wage()}), **QUICK)
    report.save(tmp_path / "new")
    page = Page((tmp_path / "new" / "audit.html").read_text())
    assert not {"script", "b"} & page.tags
    assert MARKUP in page.text
    assert "<b>" in page.text
    assert len(page.sources) > 10
    assert all(source.startswith("data:image/png") for source in page.sources)
    data = json.loads((tmp_path / "new" / "audit.json").read_text())
    assert (data["format"], data["ok"], data["exact"]) == (2, False, True)
    assert data["findings"][0]["evidence"] == report.findings[0].evidence
    assert "Severe, proved: stalling" in str(report)


@pytest.mark.parametrize(
    ("make", "reward", "settings", "message"),
    [
        (lambda: gym.make_vec("CartPole-v1"), "none", {}, "Pass one environment"),
        (lambda: shaping.wrap(lake(), "none"), "none", {}, "its .shaper"),
        (lake, 3, {}, "not a reward"),
        (lake, lambda env: lake(), {}, "Wrap the one that it gets"),
        (lake, constant(np.nan), {}, "is nan"),
        (lake, "lirpg", {}, "shaping=run:DIR"),
        (lake, "none", {"gamma": 1.5}, "gamma=1.5"),
        (lake, "none", {"sample": 1}, "Did you mean 'samples'"),
        (lake, "none", {"policies": {"mine": 1}}, "Pass a function"),
    ],
)
def test_bad_input_is_named(make, reward, settings, message):
    with pytest.raises(shaping.ShapingError, match=message):
        shaping.audit(make(), reward, **QUICK | settings)
