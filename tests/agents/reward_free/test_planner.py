import jax
import jax.numpy as jnp
import pytest

from agents.reward_free.planner import improved
from experiments import demonstrate, run
from tests.experiments.run_files import summary


def test_with_the_true_dynamics_the_planner_reaches_a_point():
    goal = jnp.array([5.0, -3.0])

    def step(now, key):
        place, plan = now

        def cost(plans):
            return ((place + 0.5 * plans.cumsum(axis=0) - goal) ** 2).mean(axis=(0, 2))

        plan = improved(plan, cost, key, 128, 0.005)
        return (place + 0.5 * plan[0], jnp.roll(plan, -1, axis=0)), None

    start = jnp.zeros(2), jnp.zeros((8, 2))
    (place, _), _ = jax.lax.scan(step, start, jax.random.split(jax.random.key(0), 30))
    assert place == pytest.approx(goal.tolist(), abs=0.4)


@pytest.mark.integration
def test_random_play_teaches_it_to_cross_two_rooms(tmp_path):
    task = ["env=GoalMaze", "env.layout=two_rooms"]
    assert demonstrate.main([*task, "random=true", "episodes=300", f"out={tmp_path}/a"]) == 0
    agent = ["agent=pldm", f"agent.demonstrations={tmp_path}/a", "agent.rollout_steps=1"]
    more = ["env.far=true", "steps=5", "eval_episodes=10", f"out={tmp_path}/b"]
    assert run.main([*task, *agent, *more]) == 0
    assert summary(tmp_path / "b")["success_rate"] >= 0.6  # random play has under 0.1
