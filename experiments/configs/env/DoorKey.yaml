# @package _global_
env:
  name: MiniGrid-DoorKey-8x8-v0
steps: 1.5e6
agent:
  num_envs: 32
  minibatch_size: 512
  entropy_weight: 0.05  # at 0.01, a bonus can make the policy give up the key before any success
