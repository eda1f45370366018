"""Searches over whole policies, for those that behave differently from each other."""
