import gymnasium as gym
import jax
import numpy as np
import pytest

import shaping
from agents.jax_common.env_pool import EnvFactory
from agents.reward_free import arp
from envs import catalog
from experiments import demonstrate, run
from shaping.methods.instructions import image_text
from tests.experiments.run_files import summary
from tests.toys import Colours

GALLERY = catalog.find("Gallery-v0")


@pytest.fixture
def recorded(tmp_path):
    assert demonstrate.main(["env=Gallery", "episodes=40", "noise=false", f"out={tmp_path}/a"]) == 0
    return tmp_path / "a"


@pytest.fixture
def prepared(recorded, monkeypatch):
    monkeypatch.setattr(image_text, "load", lambda name: Colours())

    def make(**settings):
        own = arp.ARPSettings(demonstrations=recorded, encoder="colours", hidden=(), **settings)
        learner = arp.ARP(own, EnvFactory(GALLERY.make, GALLERY.encoding))
        steps, key = jax.device_put(learner.first_steps()), jax.random.key(0)
        return learner, jax.jit(learner.prepare)(learner.init(key), steps, key), steps

    return make


def test_returns_are_summed_within_each_episode():
    to_go = arp.returns_to_go(np.float32([1, 2, 4, 8, 16]), np.array([2, 1, 0, 1, 0]))
    assert to_go.tolist() == [7, 6, 4, 24, 16]


def test_the_policy_reads_the_same_contexts_in_play_as_in_training(prepared):
    learner, state, steps = prepared()
    rewards = learner.reward(state.reward, steps.next_obs)
    to_go = arp.returns_to_go(rewards, steps.later)
    assert rewards.min() == pytest.approx(0, abs=1e-5)
    assert -np.diff(to_go[8:16]) == pytest.approx(np.array(rewards)[8:15], abs=1e-4)
    assert state.reward.first_return == pytest.approx(np.percentile(to_go[::8], 90))
    state = state._replace(reward=state.reward._replace(first_return=to_go[8]))
    memory, act = learner.blank_memory(state), jax.jit(learner.act)
    for row in np.arange(8, 16)[:, None]:
        memory, _ = act(state, memory, steps.at(row).obs, None)
        for played, labelled in zip(
            memory["context"], learner.contexts(steps, to_go, row), strict=True
        ):
            assert np.asarray(played) == pytest.approx(np.asarray(labelled[0]), abs=1e-4)
        memory["action"] = steps.action[row[0]]


def test_similarity_rises_for_the_right_instruction_only_and_fine_tuning_lowers_its_loss(prepared):
    (learner, plain, steps), (_, tuned, _) = prepared(), prepared(fine_tuning=50)
    first, last = steps.at(slice(0, None, 8)).obs, steps.at(slice(7, None, 8)).next_obs

    def rise(shift):
        text = {"text": np.roll(first["text"], shift, axis=0)}
        before, after = (learner.reward(plain.reward, obs | text) for obs in (first, last))
        return (after - before).mean()

    assert rise(0) > 1 + rise(1)
    ends = first, jax.tree.map(lambda x: x.repeat(8, axis=0), last)
    losses = [learner._similarity.apply(s.reward.params, steps, *ends) for s in (plain, tuned)]
    assert losses[1] < losses[0]


def test_an_observation_without_an_image_is_refused():
    with pytest.raises(shaping.ShapingError, match=r"has 0 colour images.*AddRenderObservation"):
        image_text.image_in(gym.make("CartPole-v1").reset()[0])


@pytest.mark.slow
def test_the_real_model_leads_to_pictures_that_no_demonstration_names(tmp_path):
    assert (
        demonstrate.main(["env=Gallery", "episodes=500", "noise=false", f"out={tmp_path}/a"]) == 0
    )
    agent = ["agent=arp", f"agent.demonstrations={tmp_path}/a"]
    assert run.main(["env=Gallery", "env.unseen=true", *agent, f"out={tmp_path}/b"]) == 0
    assert summary(tmp_path / "b")["success_rate"] > 0.4  # guessing has 0.2
