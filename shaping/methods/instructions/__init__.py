"""Rewards from the instruction that comes with a task."""
