import copy
import dataclasses
import gc
import pickle
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from shaping import ShapingError, State
from shaping.core.contract import Service
from shaping.runtime.observations import ObsBatch
from shaping.runtime.stateful_shaper import StatefulShaper
from shaping.storage import archives
from tests.toys import Script, first_entry, mentions_goal, play_episode, raw

SPEC = shaping.Spec(Script.observation_space, Script.action_space, 1)
NO, YES = np.zeros(1, bool), np.ones(1, bool)


class Total(shaping.Shaper):
    """Sums its observations, pays the sum before, and takes its square root in an update."""

    def init(self, key, spec):
        return State(jnp.zeros(()))

    def remember(self, state, transition):
        return State(state.shared + transition.next_obs.sum()), state.shared[None]

    def score(self, state, transition, record):
        return record / transition.action

    def update(self, state, rollout, key):
        return State(jnp.sqrt(state.shared)), {}


class Notebook(Service):
    def __init__(self):
        self.notes, self.draft = [], None

    def snapshot(self):
        return self.notes

    def restore(self, snapshot):
        self.notes += snapshot

    def episodes(self):
        return self.draft

    def resume_episodes(self, episodes):
        self.draft = episodes


class Noting(Total):
    def start_service(self, seed):
        return Notebook()


def step(stateful, obs, reward=0.0, action=1.0):
    obs, (action, reward) = np.float32([[obs]]), np.float32([[action], [reward]])
    transition = shaping.Transition(obs, action, reward, obs, NO, NO, YES, {}, {})
    return stateful.step(transition, NO, ObsBatch(obs, {}))[0]["shaping"].item(), transition


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"obs": 5, "reward": np.nan}, "'task' is nan at step 2, in environment 0"),
        ({"obs": 5, "action": 0}, "'shaping' is inf at step 2"),
        ({"obs": np.inf}, "at step 2 would have left a NaN or an infinity"),
    ],
)
def test_a_refused_step_leaves_no_trace(bad, message):
    stateful = StatefulShaper(Total(), SPEC, 0)
    step(stateful, 3)
    with pytest.raises(ShapingError, match=message):
        step(stateful, **bad)
    assert (step(stateful, 1)[0], stateful.steps) == (3, 2)


def test_a_failed_update_is_undone():
    stateful = StatefulShaper(Total(), SPEC, 0)
    rollout = jax.tree.map(lambda x: x[None], step(stateful, -4)[1])
    with pytest.raises(ShapingError, match="update at step 1"):
        stateful.learn(rollout, {})
    assert step(stateful, 0)[0] == -4


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_carries_on_by_itself(twin_of):
    stateful = StatefulShaper(Noting(), SPEC, 0)
    step(stateful, 3)
    stateful.service.notes, stateful.service.draft = ["seen"], "half"
    twin = twin_of(stateful)
    assert [step(each, 1)[0] for each in (twin, twin, stateful)] == [3, 4, 3]
    stateful.service.notes.append("later")
    assert (twin.service.notes, twin.service.draft) == (["seen"], "half")


def test_a_load_that_fails_half_way_changes_nothing(tmp_path):
    stateful = StatefulShaper(shaping.combine(a=Noting(), b=Noting()), SPEC, 0)
    stateful.service.restore({"a": ["own"], "b": []})
    document = stateful.document() | {"service": {"a": ["other"]}, "steps": 9}
    archives.save(tmp_path / "half.npz", {"shaper": {"a": 1.0, "b": 2.0}}, {"shaper": document})
    with pytest.raises(ShapingError, match="is damaged"):
        stateful.load(tmp_path / "half.npz")
    assert stateful.service.snapshot() == {"a": ["own"], "b": []}
    assert (stateful.steps, stateful.state.shared) == (0, {"a": 0, "b": 0})


def test_stored_numbers_take_the_type_of_the_state_if_they_fit_it(tmp_path):
    archive = archives.Archive(tmp_path, {"n": np.float64([2, 3])}, {})
    assert archive.fill({"n": jnp.zeros(2, jnp.uint32)})["n"].dtype == np.uint32
    with pytest.raises(ShapingError, match="holds n as float64"):
        dataclasses.replace(archive, arrays={"n": np.float64([2, -0.5])}).fill(
            {"n": jnp.zeros(2, jnp.uint32)}
        )


def test_what_a_shapers_functions_hold_goes_with_the_environment():
    class Terrain(Script):
        def cell(self, obs):
            return obs[0]

    def use():
        base = Terrain(([0, 1], "truncated"))
        slope = shaping.Potential(lambda obs: base.cell(obs))
        shaper = shaping.combine(slope=slope, new=raw("first_visit", key=base.cell))
        with shaping.wrap(base, shaper, gamma=1.0, update_every=1) as env:
            assert play_episode(env) == [2]
        return weakref.ref(base)

    alive = use()
    gc.collect()
    assert alive() is None


def test_equal_methods_share_their_programs_even_in_turn(caplog):
    for weight, logs in (1.0, False), (2.0, True):
        shaper = shaping.Potential(first_entry, weight=weight)
        env = shaping.wrap(Script(([0, 1], "truncated")), shaper, gamma=1.0)
        with jax.log_compiles(logs), env:
            play_episode(env)
        del env
        gc.collect()
    assert "Compiling" not in caplog.text


def test_a_copy_of_an_episode_judge_knows_the_episode_so_far():
    judged = shaping.make("episode_judge", goal="1", judge=mentions_goal)
    with shaping.wrap(Script(([0, 1, 2], "terminated")), judged) as env:
        env.reset()
        env.step(0)
        with copy.deepcopy(env) as twin:
            assert twin.step(0)[1] == env.step(0)[1] > 0
