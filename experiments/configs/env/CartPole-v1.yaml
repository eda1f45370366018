# @package _global_
env:
  name: CartPole-v1
steps: 2e5
