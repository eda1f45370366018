"""Statistics over finished runs, for the commands that compare them."""
