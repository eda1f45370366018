# @package _global_
env:
  name: Navigation-v0
steps: 5e5
