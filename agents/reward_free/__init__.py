"""Agents that never read the task's reward: they learn from goals, or from a dataset."""
