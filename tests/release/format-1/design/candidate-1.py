def reward(state, action):
    return state + action, {'place': state}
