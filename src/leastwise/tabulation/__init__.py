"""Chooses what a table of several fits says. `output.side_by_side` writes it."""

from leastwise.tabulation.assembly import table as table
