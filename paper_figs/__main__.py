"""Redraw the figures, and print the tables, from the committed data."""

from paper_figs import exploration, oni_nethack

for figure in (oni_nethack, exploration):
    print(f"{figure.table()}\nDrew {figure.draw()}\n")
