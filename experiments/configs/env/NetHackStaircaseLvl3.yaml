# @package _global_
defaults: [NetHackScore, _self_]
env:
  success: level3
  view: player
steps: 4e6
task_weight: 0.3
agent:
  num_envs: 8
  rollout_steps: 256
  epochs: 3
  entropy_weight: 0.003
  hidden: [128, 64]
shaper_defaults:
  oni: {weight: 1, exponent: 1}
  first_visit: {weight: 0.05}
