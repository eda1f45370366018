# @package _global_
defaults: [BabyAI, _self_]
env:
  name: BabyAI-OpenDoor-v0
