# @package _global_
defaults: [NetHack, _self_]
env:
  success: level3
steps: 4e6
task_weight: 0.3
