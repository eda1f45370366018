# @package _global_
defaults: [BabyAI, _self_]
env:
  name: BabyAI-PickupLoc-v0
