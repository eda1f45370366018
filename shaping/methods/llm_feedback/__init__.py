"""Rewards from a language model's judgement of captions."""
