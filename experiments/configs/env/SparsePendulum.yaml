# @package _global_
env:
  name: SparsePendulum-v0
steps: 5e5
agent:
  num_envs: 32
  minibatch_size: 512
