"""Potential-based shaping, which leaves the optimal policy unchanged."""
