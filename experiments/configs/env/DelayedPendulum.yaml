# @package _global_
defaults: [Pendulum-v1, _self_]
env:
  name: DelayedPendulum-v0
