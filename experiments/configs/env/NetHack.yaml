# @package _global_
# ONI's Score task, with its 28 actions, sized for a laptop.
env:
  name: NetHack
  extended_actions: true
  view: player
steps: 2e6
task_weight: 0.04
agent:
  workers: 1
  minibatch_size: 512
  epochs: 3
  gamma: 0.997  # at 0.99 the hero dives, and dies young
  gae_lambda: 0.9
  entropy_weight: 0.003
  hidden: [128, 64]
  shared_torso: true
  normalize_observations: false
  task_clip: 10
shaper_defaults:
  first_visit: {weight: 0.02}
