# @package _global_
env:
  name: MiniHack-Corridor-R2-v0
agent:
  minibatch_size: 512
  shared_torso: true
  normalize_observations: false
