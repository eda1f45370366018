import jax
import numpy as np
import pytest

import shaping
from shaping.core.contract import Extras
from tests.toys import Script, Wage


def rewritten(x, ends, gamma, cuts=(), credit=None, task=0, **guards):
    """Return what one environment's ``x`` becomes, in rollouts that are cut before ``cuts``."""
    spec = shaping.Spec(Script.observation_space, Script.action_space, 1, gamma)
    shaper = shaping.guard(Wage(), **guards).bind(spec)
    state, paid = shaper.init(jax.random.key(0), spec), []
    columns = np.float32([x, np.isin(range(len(x)), ends), credit or x, task + 0 * np.array(x)])
    for own, done, weights, reward in np.split(columns[..., None], cuts, axis=1):
        features = {"credit": weights, "inner": {}}
        rollout = shaping.Transition((), (), reward, (), done > 0, done > 1, (), features, features)
        state, streams = shaper.relabel(state, rollout, {"wage": own}, Extras({}, {}, (), reward))
        paid += streams["wage"][:, 0].tolist()
    return np.array(paid)


def discounted(rewards, gamma):
    return rewards @ gamma ** np.arange(len(rewards))


def test_delta_leaves_each_step_its_own_score_as_its_return():
    assert rewritten([0.2, 0.9, 0.5], [2], 1, delta=True) == pytest.approx([-0.7, 0.4, 0.5])
    x = np.random.default_rng(0).normal(size=7).tolist()
    y = rewritten(x, [3, 6], 0.9, delta=True)
    returns = [discounted(y[t : 4 if t < 4 else 7], 0.9) for t in range(7)]
    assert returns == pytest.approx(x, abs=1e-6)


@pytest.mark.parametrize("cuts", [(), (2,), (1, 3, 4)])
def test_under_delta_a_loop_changes_no_total(cuts):
    y = rewritten([0.2, 5, 3, 5, 0.5, 0.7], [4, 5], 0.9, cuts, delta=True)
    assert [discounted(y[:5], 0.9), y[5]] == pytest.approx([0.2, 0.7], abs=1e-5)


def test_redistribution_follows_the_credit():
    guards = {"redistribute": {"credit": "attention"}}
    assert rewritten([0, 0, 1], [2], 1, credit=[2, 1, 1], **guards).tolist() == [0.25, 0.125, 0.625]
    assert rewritten([3, 0, 1], [2], 1, credit=[0, 0, 0], **guards).tolist() == [3, 0, 1]
    assert rewritten([3, 0, 1], [2], 0.9, redistribute={"beta": 0}).tolist() == [3, 0, 1]


def test_the_tasks_last_reward_can_be_moved():
    guards = {"redistribute": {"task": True, "beta": 1}}
    assert rewritten([0, 0], [1], 1, task=4, **guards).tolist() == [2, -2]


@pytest.mark.parametrize("cuts", [(), (2,), (1, 5)])
def test_redistribution_keeps_each_episodes_discounted_sum(cuts):
    x = np.array([0.1, 0, 0, 2, 0, 0, -1])
    y = rewritten(x.tolist(), [3, 6], 0.8, cuts, redistribute=True)
    assert y[2] == pytest.approx(0.5 * 0.25 * 0.8 * 2)
    for episode in slice(4), slice(4, 7):
        assert discounted(y[episode], 0.8) == pytest.approx(discounted(x[episode], 0.8), abs=1e-6)
