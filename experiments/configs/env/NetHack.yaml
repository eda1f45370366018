# @package _global_
# The Score task, sized for a laptop.
env:
  name: NetHack
steps: 1.5e6
task_weight: 0.1
agent:
  minibatch_size: 512
  epochs: 2
  gae_lambda: 0.9
  shared_torso: true
  normalize_observations: false
  task_clip: 10
