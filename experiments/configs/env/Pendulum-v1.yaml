# @package _global_
env:
  name: Pendulum-v1
steps: 3e5
agent:
  gamma: 0.95
  epochs: 10
  entropy_weight: 0
