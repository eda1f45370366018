"""Guards: changes to what any shaper pays, which make it harder to game."""
