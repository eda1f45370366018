# @package _global_
defaults: [CartPole-v1, _self_]
