# @package _global_
defaults: [BabyAI, _self_]
env:
  name: BabyAI-PutNextLocalS5N3-v0
