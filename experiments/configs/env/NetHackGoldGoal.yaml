# @package _global_
defaults: [NetHackRewardFree, _self_]
shaper_defaults:
  goal: Collect gold, but do not kill monsters or go down the stairs.
