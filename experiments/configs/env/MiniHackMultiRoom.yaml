# @package _global_
env:
  name: MiniHack-MultiRoom-N4-Locked-v0
  view: player
  penalty_step: 0  # MiniHack's own, for wasted steps, teaches an agent to kill itself
steps: 8e5
task_weight: 2
agent:
  minibatch_size: 512
  epochs: 3
  gae_lambda: 0.9
  hidden: [128, 64]
  shared_torso: true
  normalize_observations: false
shaper_defaults:
  oni: {weight: 1, exponent: 0}
  first_visit: {weight: 0.02}
