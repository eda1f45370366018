"""Shaping that leaves the optimal policy unchanged."""
