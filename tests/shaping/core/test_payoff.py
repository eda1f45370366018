import jax
import numpy as np
import pytest

from shaping import Transition
from shaping.core.payoff import LONGEST_TRIAL, Payoff, Trials

HORIZON, LENGTH, ENVS = 100.0, 100, 32
RNG = np.random.default_rng


@jax.jit
def observe(payoff, rewards, terminated, truncated):
    def step(carry, now):
        transition = Transition(None, None, now[0], None, *now[1:], np.ones(ENVS, bool), {}, {})
        return carry[0].observe(carry[1], transition, HORIZON), None

    start = payoff, Trials.create(ENVS)
    return jax.lax.scan(step, start, (rewards, terminated, truncated))[0][0].fitted()


def after(*rounds):
    """A round is an episode in each environment: its rewards, and which of them terminate."""
    payoff = Payoff.create()
    for rewards, terminates in rounds:
        last = np.broadcast_to(np.arange(LENGTH)[:, None] == LENGTH - 1, (LENGTH, ENVS))
        rewards = np.broadcast_to(np.float32(rewards), (LENGTH, ENVS))
        payoff = observe(payoff, rewards, last & terminates, last & ~np.asarray(terminates))
    return payoff


def ending_in(prize, cost=0.0):
    return np.r_[np.zeros(LENGTH - 1), prize][:, None] - cost


@pytest.mark.parametrize(
    ("cost", "prize", "terminates", "before", "unit"),
    [
        (0, 1, True, 1, 1),
        (0, 100, True, 1, 100),
        (0, 0.01, False, 1, 0.01),
        (1, 0, True, 100, 100),  # MountainCar, where the prize is the end of the cost
        (1, 1, False, 100, 100),  # the Fetch tasks, which cost nothing at the goal
        (0.01, 1, True, 1, 2),
    ],
)
def test_the_unit_is_the_return_at_stake(cost, prize, terminates, before, unit):
    failure, success = (-cost, False), (ending_in(prize, cost), terminates)
    unpaid, paid = after(failure, failure), after(failure, *[success] * 6)
    assert (unpaid.unit(HORIZON), unpaid.share) == pytest.approx((before, 0))
    assert paid.unit(HORIZON) == pytest.approx(unit, rel=1e-4)
    assert paid.share == pytest.approx(1 - 0.98 ** (6 * ENVS), rel=1e-4)
    assert not paid.is_dense


def test_the_share_is_that_of_the_paid_episodes():
    lucky = np.arange(ENVS) < ENVS / 4
    assert after(*[(ending_in(1) * lucky, lucky)] * 15).share == pytest.approx(0.25, rel=1e-3)


def test_neither_cheap_actions_nor_a_death_count_as_payment():
    effort = -0.1 * RNG(0).normal(size=(LENGTH, ENVS)).clip(-1, 1) ** 2
    payoff = after((effort, False), (0, False), (ending_in(-1), True))
    assert (payoff.share, payoff.is_dense) == (0, False)
    assert 0.1 * payoff.unit(HORIZON) / HORIZON > -effort.mean()  # so exploring is worth its cost


@pytest.mark.parametrize(
    ("rewards", "terminates", "dense"),
    [
        (-abs(RNG(0).normal(size=(LENGTH, ENVS)).cumsum(axis=0)), False, True),  # a distance
        (RNG(0).normal(size=(LENGTH, ENVS)) - 1, False, True),  # LunarLander, falling
        (1, True, True),  # CartPole
        (1, False, False),  # a constant, with no way to lose it
        (-0.1 * (RNG(0).random((LENGTH, ENVS)) < 0.6), False, False),  # collisions
    ],
)
def test_a_reward_is_dense_if_most_steps_teach_something(rewards, terminates, dense):
    assert after((rewards, terminates)).is_dense == dense


def test_an_endless_episode_counts_as_several():
    rewards = np.zeros((3 * LONGEST_TRIAL, ENVS), np.float32)
    rewards[LONGEST_TRIAL // 2 :: LONGEST_TRIAL] = 1
    never = np.zeros_like(rewards, bool)
    share = observe(Payoff.create(), rewards, never, never).share
    assert share == pytest.approx(1 - 0.98 ** (3 * ENVS), rel=1e-4)
