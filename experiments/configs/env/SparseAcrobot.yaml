# @package _global_
env:
  name: SparseAcrobot-v0
steps: 3e5
