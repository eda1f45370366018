"""Rewards from language models."""
