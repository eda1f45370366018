# @package _global_
# The Score task at the scale of ONI and Motif. It wants a GPU, 48 cores and days.
env:
  name: NetHack
  extended_actions: true
  view: glyphs
steps: 2e9
task_weight: 0.1
checkpoint_seconds: 900
agent:
  num_envs: 480
  workers: 47
  rollout_steps: 32
  minibatch_size: 3840
  epochs: 1
  learning_rate: 1e-4
  anneal: false
  clip: 0.1
  entropy_weight: 0.003
  max_grad_norm: 4
  hidden: [512]
  shared_torso: true
  memory: 512
  normalize_observations: false
  task_clip: 10
shaper_defaults:
  oni:  # for those of its variants that train a network
    network: convolution
    learning_rate: 1e-4
    batch_size: 256
    burst: 32
  motif:
    network: convolution
    learning_rate: 1e-4
    batch_size: 256
