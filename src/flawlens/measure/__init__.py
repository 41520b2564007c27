"""Sizes and shapes of the flaws in a mask."""
