# @package _global_
env:
  name: GridWorld-v0
steps: 1e5
