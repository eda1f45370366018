# @package _global_
defaults: [MiniHackMultiRoom, _self_]
env:
  name: MiniHack-LavaCross-Levitate-Potion-Pickup-Full-v0
steps: 2.5e6
task_weight: 8  # or the hero waits to be paid for floating down again
shaper_defaults:
  oni: {exponent: 3}
