# @package _global_
env:
  name: DeceptiveMaze-v0
steps: 5e5
