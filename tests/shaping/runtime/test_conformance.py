import itertools

import jax.numpy as jnp
import pytest

import shaping
from tests.toys import ON_GOALS, TABULAR, Script, every_method, frozen_lake

SCRIPT = ([1, 2, 2, 4], "terminated"), ([3, 1, 5], "truncated")


@pytest.mark.parametrize("name", [name for name in shaping.available() if name not in ON_GOALS])
def test_every_method_conforms(name):
    env = frozen_lake() if name in TABULAR else Script(*SCRIPT)
    shaping.check_shaper(every_method(name), env)


def test_sums_and_invariants_conform():
    invariant = {"delay": 3, "centered": True}
    shaping.check_shaper(shaping.make("count+first_visit", invariant=invariant))


class Clock(shaping.Shaper):
    """Pays the episode's age, and learns the mean observation."""

    def init(self, key, spec):
        return shaping.State(jnp.zeros(()), jnp.zeros(spec.num_envs))

    def reset(self, state, mask, obs, features):
        return state.replace(episodic=jnp.where(mask, 0.0, state.episodic))

    def remember(self, state, transition):
        return state.replace(episodic=state.episodic + transition.valid), state.episodic

    def score(self, state, transition, record):
        return record

    def update(self, state, rollout, key):
        return state.replace(shared=rollout.obs[..., 0].mean(where=rollout.valid)), {}


CALLS = itertools.count()
MISTAKES = {
    "only the episodic state": {
        "init": lambda _, k, spec: shaping.State(*jnp.zeros((2, spec.num_envs)))
    },
    "keeps the state's types": {
        "remember": lambda _, s, t: (s.replace(episodic=t.valid), s.episodic)
    },
    "compiles": {"score": lambda _, s, t, record: record if t.reward[0] else -record},
    "pure function": {"score": lambda _, s, t, record: record + next(CALLS)},
    "changes no memory": {
        "remember": lambda _, s, t: (s.replace(episodic=s.episodic + 1), s.episodic)
    },
    "mask is false": {"reset": lambda _, s, *rest: s.replace(episodic=0 * s.episodic)},
    "batch of any size": {"score": lambda _, s, t, record: s.episodic},
    "finite": {"score": lambda _, s, t, record: 1 / (record - 2)},
    "others alone": {
        "reset": lambda _, s, mask, *rest: s.replace(episodic=s.episodic * ~mask.any())
    },
    "state of arrays": {"init": lambda _, key, spec: shaping.State(key, jnp.zeros(spec.num_envs))},
    "forgets": {"reset": lambda _, s, *rest: s},
    "learns nothing": {"update": lambda _, s, r, key: (s.replace(shared=r.obs.mean()), {})},
}


def test_the_sound_clock_conforms():
    shaping.check_shaper(Clock())


@pytest.mark.parametrize("rule", MISTAKES)
def test_each_mistake_is_caught_by_its_rule(rule):
    with pytest.raises(shaping.ShapingError, match=f"the rule that [^.]*{rule}"):
        shaping.check_shaper(type("Mistaken", (Clock,), MISTAKES[rule])())
