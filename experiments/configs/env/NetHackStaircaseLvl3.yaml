# @package _global_
defaults: [NetHack, _self_]
env:
  success: level3
steps: 1e7
task_weight: 0.3
agent:
  gamma: 0.99
shaper_defaults:
  oni: {weight: 1, exponent: 1}
  first_visit: {weight: 0.05}
