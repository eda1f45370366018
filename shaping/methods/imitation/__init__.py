"""Rewards that are learned from demonstrations, by telling their steps from the agent's."""
