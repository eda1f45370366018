"""Neural networks and their training, shared by the methods and the agents."""
