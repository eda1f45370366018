import re

import numpy as np
from gymnasium.utils.env_checker import check_env

from envs import catalog

MOVES = {"west": 0, "left": 0, "east": 1, "right": 1, "north": 2, "up": 2, "south": 3, "down": 3}
NUMBERS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6}


def test_following_the_instruction_wins_on_its_last_step_as_the_expert_does():
    task = catalog.find("Navigation-v0")
    with task.make() as env:
        check_env(env.unwrapped, skip_render_check=True)
        for seed in range(30):
            obs, _ = env.reset(seed=seed)
            assert np.all(task.encoding(env.observation_space).encode([obs])["mission"] > 1)
            legs, advise = re.findall(r"(\w+) steps (\w+)", obs["mission"]), task.expert(env)
            rewards = []
            for action in [MOVES[way] for number, way in legs for _ in range(NUMBERS[number])]:
                assert advise(None) == action
                rewards.append(env.step(action)[1])
            assert rewards == [0] * (len(rewards) - 1) + [1]
