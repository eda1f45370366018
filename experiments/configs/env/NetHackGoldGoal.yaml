# @package _global_
defaults: [NetHackRewardFree, _self_]
agent:
  gamma: 0.99
shaper_defaults:
  goal: Collect gold, but do not kill monsters or go down the stairs.
  oni: {weight: 2, exponent: 0, penalty: 0.03}  # gold is rare, and kills are hard to avoid
  first_visit: {weight: 0.03}
