# @package _global_
env:
  name: Arm-v0
steps: 5e5
