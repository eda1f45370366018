"""What any JAX agent needs: pools of environments, action distributions and many seeds."""
