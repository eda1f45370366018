import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest

import shaping
from shaping.methods.potentials.goal_distance import shortcut
from tests.toys import Script, play_episode

MAZE = ["..#.", "..#.", "....", "#..."]
STEPS_TO_3 = {0: 7, 1: 6, 3: 0, 4: 6, 5: 5, 7: 1, 8: 5, 9: 4, 10: 3, 11: 2, 13: 5, 14: 4, 15: 3}


class Maze(gym.Env):
    observation_space = gym.spaces.Discrete(16)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.choice(list(STEPS_TO_3)))
        return self.cell, {}

    def step(self, action):
        row, column = np.add(divmod(self.cell, 4), [(0, 1), (1, 0), (0, -1), (-1, 0)][action])
        if 0 <= row < 4 and 0 <= column < 4 and MAZE[row][column] == ".":
            self.cell = int(4 * row + column)
        return self.cell, 0.0, False, False, {}


@pytest.mark.integration
def test_random_play_teaches_the_shortest_distances_around_a_wall():
    shaper = shaping.make("goal_distance", target=3, horizon=20, updates=50)
    env = shaping.wrap(gym.vector.SyncVectorEnv([Maze] * 16), shaper, update_every=96)
    env.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(96 * 20, 16)):
        env.step(actions)
    learned = -20 * env.shaper.method.potential(env.shaper.state.shared, np.array(list(STEPS_TO_3)))
    np.testing.assert_allclose(learned, list(STEPS_TO_3.values()), atol=0.6)


def test_only_an_inflated_distance_admits_a_bridge():
    exact = jnp.abs(jnp.arange(5.0)[:, None] - jnp.arange(5.0))  # a corridor
    assert shortcut(exact[:, 4], exact, exact[:, 4]).tolist() == exact[:, 4].tolist()
    inflated = exact.at[0, 4].set(9).at[1, 4].set(3.5)
    assert shortcut(inflated[:, 4], inflated, inflated[:, 4]).tolist() == [4, 3.5, 2, 1, 0]


@pytest.mark.parametrize("bridges", [0, 3])
def test_it_telescopes_while_it_learns(bridges):
    settings = {"horizon": 10, "bridges": bridges, "learning_rate": 0.01, "batch_size": 16}
    shaper = shaping.make("goal_distance", target=[0.1], **settings)
    script = Script(([1, 2, 3, 0] * 3, "terminated"))
    script.action_space = gym.spaces.Discrete(1)
    env = shaping.wrap(script, shaper, gamma=0.9, update_every=3)
    rewards = play_episode(env)
    assert abs(rewards[8] - rewards[0]) > 0.001  # the same step, after the potential has moved
    assert np.polynomial.polynomial.polyval(0.9, rewards) == pytest.approx(0.1, abs=1e-5)


def test_a_target_that_is_no_observation_is_refused():
    with pytest.raises(shaping.ShapingError, match="not an observation of Box"):
        shaping.wrap(gym.make("CartPole-v1"), shaping.make("goal_distance", target=[0, 1]))
