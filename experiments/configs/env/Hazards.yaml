# @package _global_
env:
  name: Hazards-v0
steps: 1e5
