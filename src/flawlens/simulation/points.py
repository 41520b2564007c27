"""Point processes in a box from 0 to `size`, of any number of axes. Each returns an array (count, axes)."""

import math

import numpy as np
from scipy.spatial import cKDTree

from flawlens.simulation.fields import directions


def poisson(rng: np.random.Generator, size: np.ndarray, intensity: float) -> np.ndarray:
    return rng.random((rng.poisson(intensity * np.prod(size)), len(size))) * size


def matern_cluster(
    rng: np.random.Generator, size: np.ndarray, intensity: float, *, members: float, radius: float
) -> np.ndarray:
    """Clusters of `members` points on average, each uniform in a ball. `intensity` counts the members."""
    parents = poisson(rng, size + 2 * radius, intensity / members) - radius
    points = np.repeat(parents, rng.poisson(members, len(parents)), axis=0)
    count, axes = points.shape
    points += directions(rng, count, axes) * radius * rng.random((count, 1)) ** (1 / axes)
    return points[((points >= 0) & (points < size)).all(1)]


def force_biased_packing(
    rng: np.random.Generator, size: np.ndarray, intensity: float, *, fraction: float = 0.6, steps: int = 30
) -> np.ndarray:
    """Centres of equal balls that fill `fraction` of the periodic box. More `steps` leave less overlap.

    Overlapping balls push each other apart while their nominal diameter shrinks to the final one.
    """
    axes = len(size)
    points = rng.random((max(round(intensity * np.prod(size)), 1), axes)) * size
    unit_ball = math.pi ** (axes / 2) / math.gamma(axes / 2 + 1)
    final = 2 * (fraction / intensity / unit_ball) ** (1 / axes)
    for diameter in final * (1 + 0.2 * np.linspace(1, 0, steps) ** 2):
        one, other = cKDTree(points, boxsize=size).query_pairs(diameter, output_type="ndarray").T
        apart = (points[one] - points[other] + size / 2) % size - size / 2
        push = 0.6 * apart * (diameter / np.linalg.norm(apart, axis=1, keepdims=True) - 1)
        np.add.at(points, one, push)
        np.add.at(points, other, -push)
        # A tiny negative number wraps to the size itself the first time.
        points = points % size % size
    return points
