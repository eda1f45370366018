# @package _global_
defaults: [NetHackStaircaseLvl3, _self_]
env:
  success: level4
