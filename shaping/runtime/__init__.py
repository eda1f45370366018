"""Running a shaper from Python: its state, its features, its checks and its monitors."""
