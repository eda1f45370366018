# @package _global_
defaults: [NetHackGoldGoal, _self_]
shaper_defaults:
  goal: Kill monsters, but do not collect gold or go down the stairs.
  oni: {weight: 1, exponent: 3, penalty: 1.5}
