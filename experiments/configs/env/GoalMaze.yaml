# @package _global_
env:
  name: GoalMaze-v0
steps: 1e5
