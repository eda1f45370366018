# @package _global_
env:
  name: MiniGrid-DoorKey-8x8-v0
steps: 1.5e6
agent:
  num_envs: 32
  minibatch_size: 512
