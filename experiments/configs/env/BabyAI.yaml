# @package _global_
env:
  name: BabyAI-GoToLocal-v0
steps: 3e6
agent:
  num_envs: 32
  minibatch_size: 512
  shared_torso: true
