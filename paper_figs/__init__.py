"""Committed results, and the code that measures and draws them."""
