"""Each trait means one thing, and wrappers and sums pass on what they do not change."""

import warnings

import gymnasium as gym
import jax
import jax.numpy as jnp
import pytest

import shaping
from shaping.guards.catalog import GUARDS
from shaping.registry import METHODS
from tests.toys import first_entry


class Buffered(shaping.Shaper):
    name = "buffered"

    def init(self, key, spec):
        return shaping.State(jnp.zeros(()))

    def remember(self, state, transition):
        return shaping.State(state.shared + 1), ()

    def score(self, state, transition, record):
        return jnp.zeros_like(transition.reward) + state.shared

    def diagnostics(self, state):
        return {"buffer_overflows": 1, "stale": 1}

    def traits(self):
        return super().traits().reporting(stale=shaping.Metric("Refresh {}."))


def potential(**guards):
    return shaping.make("potential", phi=first_entry, gamma=0.9, **guards)


def cart_pole(shaper):
    env = shaping.wrap(gym.make("CartPole-v1"), shaper, update_every=1)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(
    ("shaper", "invariant", "discounts"),
    [
        (potential(), True, {0.9}),
        (potential(clip=True), False, {0.9}),
        (potential(redistribute=True), True, {0.9}),
        (shaping.make("count"), False, set()),
        (shaping.make("count", delta={"gamma": 0.9}), False, {0.9}),
        (shaping.make("count", redistribute={"gamma": 0.9}), False, {0.9}),
        (shaping.make("count", invariant={"gamma": 0.9}), True, {0.9}),
        (shaping.combine(a=potential(), b=shaping.make("count")), False, {0.9}),
    ],
)
def test_assuming_a_discount_is_no_guarantee(shaper, invariant, discounts):
    traits = shaper.traits()
    assert (traits.policy_invariant, {*traits.discounts}) == (invariant, discounts)


@pytest.mark.parametrize(
    ("guard", "keeps"),
    [("clip", True), ("delta", False), ("redistribute", False), ("invariant", False)],
)
def test_a_guard_that_moves_reward_between_steps_drops_the_value_head(guard, keeps):
    head = shaping.make("rnd", **{guard: True}).head
    assert head == (shaping.Head(0.99, episodic=False) if keeps else None)


def test_traits_can_be_asked_while_the_numbers_are_traced():
    assert jax.jit(lambda shaper: shaper.traits().discounts[0])(potential()) == pytest.approx(0.9)


def test_only_the_metrics_that_a_method_describes_raise_warnings():
    env = cart_pole(shaping.combine(mine=shaping.guard(Buffered(), clip=True)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env.step(0), env.step(0)
    assert [str(warning.message) for warning in caught] == ["Refresh mine/stale."]


@pytest.mark.parametrize(("member", "trait"), [("kind", "stored_as"), ("learns", "learns")])
def test_a_flag_that_would_be_ignored_is_refused(member, trait):
    with pytest.raises(shaping.ShapingError, match=rf"replace\({trait}="):
        type("Old", (Buffered,), {member: property(lambda self: "x")})


def test_a_setting_may_have_the_name_of_such_a_flag():
    class Kinded(Buffered):
        kind: str = shaping.static("wide")

    assert Kinded().kind == "wide"


@pytest.mark.filterwarnings("ignore:Refresh")
def test_a_saved_shaper_loads_after_its_class_was_renamed(tmp_path):
    class Renamed(Buffered):
        pass

    class Other(Buffered, stored_as="other"):
        pass

    env = cart_pole(Buffered())
    env.step(0)
    env.shaper.save(tmp_path / "a.npz")
    (env := cart_pole(Renamed())).shaper.load(tmp_path / "a.npz")
    assert env.step(0)[4]["shaping"] == {"buffered": 2}
    with pytest.raises(shaping.ShapingError, match="holds the method buffered, not other"):
        cart_pole(Other()).shaper.load(tmp_path / "a.npz")


def test_each_of_our_methods_and_guards_has_its_own_literal_identifier():
    variants = (
        entry.values() if isinstance(entry, dict) else [entry] for entry in METHODS.values()
    )
    classes = [cls for each in variants for cls in each]
    classes += [cls for name, cls in GUARDS.items() if name != "ensemble"]
    identifiers = {cls._stored_as for cls in classes} - {None}
    assert len(identifiers) == len(classes)


class Speed(shaping.Shaper):
    name = "speed"
    gamma: float = 0.99

    def score(self, state, transition, record):
        return self.gamma * transition.next_obs[:, 1] - transition.obs[:, 1]

    def traits(self):
        return super().traits().replace(discounts=(self.gamma,))


@pytest.mark.parametrize("shaper", [Speed(), shaping.combine(speed=Speed(), other=Buffered())])
def test_a_declared_discount_must_be_the_agents(shaper):
    shaping.wrap(gym.make("CartPole-v1"), shaper, gamma=0.99)
    with pytest.raises(shaping.ShapingError, match=r"speed uses gamma=0.99 but the agent uses 0.9"):
        shaping.wrap(gym.make("CartPole-v1"), shaper, gamma=0.9)


def test_a_declared_discount_is_checked_again_when_the_method_is_replaced():
    env = shaping.wrap(gym.make("CartPole-v1"), Speed(), gamma=0.99)
    env.shaper.method = Speed(gamma=0.5)
    with pytest.raises(shaping.ShapingError, match=r"speed uses gamma=0.5"):
        env.reset()


class Advised(Speed):
    def traits(self):
        return super().traits().replace(needs=frozenset({"rollouts", "critic"}))


@pytest.mark.parametrize(
    ("shaper", "message"),
    [
        (shaping.guard(Advised(), clip=True), "which clip cannot follow"),
        (shaping.make("airs", arms={"a": Advised(), "b": Buffered()}), "cannot be an arm"),
    ],
)
def test_needs_that_are_declared_as_traits_count(shaper, message):
    env, offers = gym.make("CartPole-v1"), frozenset({"rollouts", "critic"})
    with pytest.raises(shaping.ShapingError, match=message):
        shaper.bind(shaping.Spec(env.observation_space, env.action_space, 1, 0.99, offers=offers))


@pytest.mark.parametrize("name", ["rnd", "airs", "lirpg"])
def test_the_declarations_of_our_methods_agree_with_their_traits(name):
    method = shaping.make(name)
    assert (method.needs, method.head) == (method.traits().needs, method.traits().head)
