# @package _global_
env:
  name: MountainCar-v0
steps: 5e5
agent:
  num_envs: 32
  minibatch_size: 512
