# @package _global_
env:
  name: WeakPendulum-v0
steps: 3e5
