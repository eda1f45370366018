import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from shaping.nn import latent_dynamics
from shaping.storage.recorded_steps import RecordedSteps
from shaping.utils.spaces import default_encoding
from tests.toys import Reach, Script, demonstrated, every_method, play_episode


def test_a_constant_encoder_has_a_hinge_of_099():
    assert latent_dynamics.variance_hinge(jnp.ones((9, 4))) == pytest.approx(0.99)


def test_only_entries_that_vary_together_have_a_covariance_loss():
    x, y = np.float32([1, -1, 1, -1]), np.float32([1, 1, -1, -1])
    assert latent_dynamics.covariance_loss(np.c_[x, y]) == 0
    assert latent_dynamics.covariance_loss(np.c_[x, x]) == pytest.approx((4 / 3) ** 2)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_the_reward_telescopes_to_the_distance_from_the_target(ending):
    env = shaping.wrap(Script(([0, 2, 1, 4], ending)), every_method("pldm"), gamma=0.9)
    ends = env.shaper.method.potential(env.shaper.state.shared, np.float32([[0], [4]]))
    assert ends[0] < 0
    assert ends[1] == pytest.approx(0, abs=1e-6)
    assert 0.9 ** np.arange(3) @ play_episode(env) == pytest.approx(-float(ends[0]), abs=1e-5)


def test_it_predicts_held_out_steps_and_is_highest_at_each_episodes_goal(tmp_path):
    random = np.random.default_rng(0)
    paths = [
        demonstrated(Reach(), tmp_path / name, lambda obs: random.uniform(-2, 2, 1), 40)
        for name in "ab"
    ]
    spaces = Reach.observation_space, Reach.action_space
    method = shaping.make("pldm", demonstrations=paths[0], hidden=(16,), dimension=2, updates=600)
    method = method.replace(learning_rate=0.01).bind(spec := shaping.Spec(*spaces, 1, gamma=0.9))
    model = method.init(jax.random.key(0), spec).shared
    steps = RecordedSteps.episodes(
        paths[1], spaces[0], default_encoding(spaces[0]), spaces[1]
    ).steps
    here, there = model.encode(steps.obs), model.encode(steps.next_obs)
    error = ((model.predict(here, steps.action / 2) - there) ** 2).mean()
    assert error < 0.5 * ((here - there) ** 2).mean()
    x = np.arange(-3.0, 4)[:, None]
    for goal in -2, 1:
        obs = {"observation": x, "achieved_goal": x, "desired_goal": 0 * x + goal}
        assert x[method.potential(model, obs).argmax(), 0] == goal
