"""Template matching: the correlation of the image with a dark slab between two bright ones."""

from functools import cache
from typing import NamedTuple

import numpy as np

from flawlens.compiling import kernel
from flawlens.filters.sheets import Ridges
from flawlens.filters.smoothing import voxels_per_unit
from flawlens.filters.walls import clamped

DEGREES_APART = 15
# Only normals this near to the Hessian's are tried: about three of the 92.
LEAST_COSINE = float(np.cos(np.radians(DEGREES_APART)))


class Templates(NamedTuple):
    """For each unit normal, the offsets in voxels of the template's points. The first `dark` are in the dark slab."""

    normals: np.ndarray
    offsets: np.ndarray
    dark: int


@cache
def templates_for(sigma: float, spacing: tuple[float, ...]) -> Templates:
    """Templates for cracks about 2 `sigma` wide, sampled at a number of points that does not grow with the scale."""
    step = np.radians(DEGREES_APART)
    across = np.linspace(-1, 1, 5) * (sigma + 3)
    if len(spacing) == 3:
        turns = np.arange(round(2 * np.pi / step**2)) + 0.5
        height, angle = turns / len(turns), turns * np.pi * (3 - np.sqrt(5))  # A Fibonacci spiral on the hemisphere
        normals = np.stack([height, *(np.sqrt(1 - height**2) * [np.sin(angle), np.cos(angle)])], 1)
        first = np.stack([0 * angle, np.cos(angle), -np.sin(angle)], 1)
        plane = [
            a * first + b * np.cross(normals, first)
            for a in across
            for b in across
            if np.hypot(a, b) < 1.2 * across[-1]
        ]
    else:
        angle = np.arange(0, np.pi, step)
        normals = np.stack([np.sin(angle), 0 * angle, np.cos(angle)], 1)
        plane = [a * normals[:, ::-1] * [1, 0, -1] for a in np.linspace(-2, 2, 21) * across[-1]]
    wall = 1.5 * sigma + 1.5
    layers = [-0.3 * sigma, 0.3 * sigma, -wall, wall]
    points = np.stack([layer * normals + point for layer in layers for point in plane], 1)
    offsets = np.rint(points * voxels_per_unit(spacing)).astype(np.int32)
    return Templates(normals.astype(np.float32), offsets, 2 * len(plane))


@kernel
def correlate(volume: np.ndarray, ridges: Ridges, templates: Templates, out: np.ndarray) -> None:
    """The best Pearson correlation at each ridge; zero where none is positive, or the image is even."""
    places, directions, _ = ridges
    normals, offsets, dark = templates
    count = offsets.shape[1]
    for ridge in range(len(places)):
        z, y, x = places[ridge, 0], places[ridge, 1], places[ridge, 2]
        nz, ny, nx = directions[ridge, 0], directions[ridge, 1], directions[ridge, 2]
        centre, best = volume[z, y, x], 0.0
        for n in range(len(normals)):
            if abs(nz * normals[n, 0] + ny * normals[n, 1] + nx * normals[n, 2]) < LEAST_COSINE:
                continue
            total = squares = in_dark = 0.0
            for p in range(count):
                grey = (
                    volume[clamped(volume, z + offsets[n, p, 0], y + offsets[n, p, 1], x + offsets[n, p, 2])] - centre
                )
                total, squares = total + grey, squares + grey * grey
                in_dark = total if p < dark else in_dark
            variances = (squares - total * total / count) * dark * (count - dark) / count
            if variances > 0:
                best = max(best, (total * dark / count - in_dark) / np.sqrt(variances))
        out[ridge] = best
