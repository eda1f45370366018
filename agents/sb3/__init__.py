"""stable-baselines3's algorithms as agents of the runner. Only ``settings`` works without it."""
