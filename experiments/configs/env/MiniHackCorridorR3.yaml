# @package _global_
defaults: [MiniHackMultiRoom, _self_]
env:
  name: MiniHack-Corridor-R3-v0
