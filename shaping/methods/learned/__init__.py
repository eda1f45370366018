"""Heuristics, and rewards that are learned or designed."""
