# @package _global_
defaults: [MiniHackMultiRoom, _self_]
env:
  name: MiniHack-KeyRoom-S15-v0
steps: 1.5e6
shaper_defaults:
  oni: {exponent: 3}
