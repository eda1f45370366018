format: 1
env: hallway:JaxHallway
agent.num_envs: 2
agent.rollout_steps: 16
agent.minibatch_size: 32
agent.epochs: 1
agent.hidden:
- 8
eval_episodes: 2
steps: 64
shaping: hallway:Record
shaping.weight: 1.0
