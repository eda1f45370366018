# @package _global_
env:
  name: Gallery-v0
steps: 5120
