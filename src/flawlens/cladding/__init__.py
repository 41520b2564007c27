"""Lay boards out on a wall so that their knots follow a pattern."""
