"""Lengths as people write them."""

Spacing = tuple[float, ...]
"""Millimetres per pixel, in axis order (z,) y, x."""
