"""What a run records of its exploration, and what it concludes from that."""
