"""Presets, as Hydra config groups. They repeat no default of the code."""
