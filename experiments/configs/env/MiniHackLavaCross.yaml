# @package _global_
defaults: [MiniHackMultiRoom, _self_]
env:
  name: MiniHack-LavaCross-Levitate-Potion-Pickup-Restricted-v0
steps: 2e5
shaper_defaults:
  oni: {exponent: 3}
