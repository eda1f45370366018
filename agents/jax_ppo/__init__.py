"""Proximal policy optimisation (Schulman et al., 2017) in JAX. Start reading at ``iteration``."""
