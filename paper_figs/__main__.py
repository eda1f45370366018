"""Redraw the figures, and print the tables, from the committed data."""

from paper_figs import oni_nethack

print(oni_nethack.table())
print(f"Drew {oni_nethack.draw()}")
