# @package _global_
env:
  name: MiniHack-Room-Random-15x15-v0
agent:
  minibatch_size: 512
  shared_torso: true
  normalize_observations: false
