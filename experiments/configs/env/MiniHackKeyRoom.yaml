# @package _global_
env:
  name: MiniHack-KeyRoom-S5-v0
agent:
  minibatch_size: 512
  shared_torso: true
  normalize_observations: false
