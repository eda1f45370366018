# @package _global_
env:
  name: Chain-v0
steps: 5e5
