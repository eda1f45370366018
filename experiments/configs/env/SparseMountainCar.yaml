# @package _global_
env:
  name: SparseMountainCar-v0
steps: 3e5
