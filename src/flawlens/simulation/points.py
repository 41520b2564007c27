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
    """Centres of equal balls that fill `fraction` of the periodic box. More `steps` leave less overlap."""
    axes = len(size)
    points = rng.random((max(round(intensity * np.prod(size)), 1), axes)) * size
    unit_ball = math.pi ** (axes / 2) / math.gamma(axes / 2 + 1)
    return pushed_apart(points, np.full(len(points), (fraction / intensity / unit_ball) ** (1 / axes)), size, steps)


def pushed_apart(points: np.ndarray, radii: np.ndarray, size: np.ndarray, steps: int) -> np.ndarray:
    """Overlapping balls push each other apart while their nominal radii shrink to the given ones."""
    weights = radii ** len(size)
    for swelling in 1 + 0.2 * np.linspace(1, 0, steps) ** 2:
        one, other, apart = close_pairs(points, swelling * radii, size)
        overlap = swelling * (radii[one] + radii[other]) / np.linalg.norm(apart, axis=1) - 1
        # The lighter ball gives way, or a large one would be thrown about by its many neighbours.
        push = 1.2 * apart * (overlap / (weights[one] + weights[other]))[:, None]
        np.add.at(points, one, push * weights[other, None])
        np.add.at(points, other, -push * weights[one, None])
        # A tiny negative number wraps to the size itself the first time.
        points = points % size % size
    return points


def close_pairs(points: np.ndarray, radii: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices of each two balls that overlap in the periodic box, and the offset between them."""
    pairs, smaller = [], np.arange(len(points))
    # One class of sizes at a time, or a few large balls would widen the search for all.
    while len(smaller):
        top = radii[smaller].max()
        large, smaller = smaller[radii[smaller] > top / 2], smaller[radii[smaller] <= top / 2]
        tree, others = (cKDTree(points[chosen], boxsize=size) for chosen in (large, smaller))
        near = tree.sparse_distance_matrix(others, 1.5 * top, output_type="ndarray")
        pairs += [large[tree.query_pairs(2 * top, output_type="ndarray").T], [large[near["i"]], smaller[near["j"]]]]
    one, other = np.concatenate(pairs, axis=1)
    apart = points[one] - points[other]
    apart -= size * np.rint(apart / size)
    close = np.einsum("ij,ij->i", apart, apart) <= (radii[one] + radii[other]) ** 2
    return one[close], other[close], apart[close]
