"""The outer loop of bi-level methods, which differentiates through PPO's update."""
