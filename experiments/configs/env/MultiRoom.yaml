# @package _global_
env:
  name: MiniGrid-MultiRoom-N7-S4-v0
steps: 5e5
agent:
  num_envs: 32
  minibatch_size: 512
