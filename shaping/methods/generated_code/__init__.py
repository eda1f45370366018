"""Rewards from code that a language model wrote."""
