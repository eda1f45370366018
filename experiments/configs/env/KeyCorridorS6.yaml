# @package _global_
defaults: [KeyCorridorS4, _self_]
env:
  name: MiniGrid-KeyCorridorS6R3-v0
steps: 1e7
