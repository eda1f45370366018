# @package _global_
env:
  name: FourRooms-v0
steps: 1e5
agent:
  gamma: 0.95
