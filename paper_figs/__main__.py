"""Redraw the figures, and print the tables, from the committed data."""

from paper_figs import bonus_tuning, bonuses, exploration, oni_nethack, sb3_potential

for figure in (oni_nethack, exploration, sb3_potential):
    print(f"{figure.table()}\nDrew {figure.draw()}\n")
for study in (bonus_tuning, bonuses):
    print(f"{study.table()}\n")
