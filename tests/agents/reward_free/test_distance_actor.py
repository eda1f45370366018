import jax
import jax.numpy as jnp
import numpy as np
import pytest

from agents.jax_common.env_pool import EnvFactory
from agents.reward_free import distance
from envs import catalog
from experiments import run
from tests.experiments.run_files import summary

MAZE = catalog.find("GoalMaze-v0")


@pytest.mark.parametrize(("inflated", "heading"), [(False, [8, 0]), (True, [3, 0])])
def test_only_an_inflated_distance_leads_to_a_bridge_on_a_shortest_path(
    inflated, heading, monkeypatch
):
    def exact(self, x, goal):
        steps = abs(goal - x[:, :2]).sum(axis=1)
        return jnp.log1p(steps + 5 * inflated * (steps == 8))

    monkeypatch.setattr(distance.Networks, "log_distance", exact)
    monkeypatch.setattr(distance.Networks, "drive", lambda self, x, goal: goal / 100)
    settings = distance.DistanceSettings(bridges=3, noise=0, hidden=())
    actor = distance.DistanceActor(settings, EnvFactory(MAZE.make, MAZE.encoding))
    bridges = jnp.tile(jnp.array([[1.0, 2], [3, 0], [10, 0]]), 2)
    state, here = actor.init(jax.random.key(0))._replace(bridges=bridges), jnp.zeros((1, 2))
    obs = {"observation": here, "achieved_goal": here, "desired_goal": jnp.array([[8.0, 0]])}
    memory, action = actor.act(state, actor.blank_memory(state), obs, jax.random.key(0))
    assert 100 * np.arctanh(action) == pytest.approx(heading, abs=1e-3)
    assert memory["steps_left"] == pytest.approx(2 if inflated else -1, abs=1e-3)


@pytest.mark.integration
def test_it_reaches_goals_without_reading_a_reward(tmp_path):
    settings = ["env=tests.toys:Reach", "agent=distance", "agent.hidden=[32,32]", "steps=5000"]
    assert run.main([*settings, "agent.horizon=20", "agent.noise=0.1", f"out={tmp_path}/a"]) == 0
    assert summary(tmp_path / "a")["success_rate"] > 0.7  # random play has under 0.1
