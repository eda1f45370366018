"""A reward for the Hall task, which charges for the distance that is left."""


def reward(state, action):
    return state["obs"] / 2000 - 0.01, {}
