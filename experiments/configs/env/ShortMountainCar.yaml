# @package _global_
env:
  name: SparseMountainCar-v0
  max_episode_steps: 200
steps: 3e5
