# @package _global_
defaults: [NetHack, _self_]
