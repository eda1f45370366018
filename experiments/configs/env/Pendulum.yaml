# @package _global_
defaults: [Pendulum-v1, _self_]
