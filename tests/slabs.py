"""Cracks of known shape."""

import numpy as np


def normal_of(dip, azimuth):
    dip, azimuth = np.radians([dip, azimuth])
    return np.array([np.cos(dip), -np.sin(dip) * np.sin(azimuth), np.sin(dip) * np.cos(azimuth)])


def slab(grid, width, normal, *, spacing=(1, 1, 1), radius=np.inf, shift=0.13):
    """A flat crack through the middle of `grid`; with a `radius`, a disc."""
    places = [
        ((axis - (length - 1) / 2) * size).astype(np.float32)
        for axis, length, size in zip(np.ogrid[tuple(map(slice, grid))], grid, spacing, strict=True)
    ]
    across = sum(place * np.float32(part) for place, part in zip(places, normal, strict=True)) - np.float32(shift)
    inside = abs(across) < width / 2
    if radius < np.inf:
        inside &= sum(place**2 for place in places) - across**2 < radius**2
    return inside.view(np.uint8)
