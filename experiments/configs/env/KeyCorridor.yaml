# @package _global_
env:
  name: MiniGrid-KeyCorridorS3R3-v0
steps: 1e6
agent:
  num_envs: 32
  minibatch_size: 512
