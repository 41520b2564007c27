"""Boolean models: independent, overlapping grains at random points, in a box from 0 to `size`.

`radii` are equally likely values, which stand for the size distribution. For a cube they are half its edge.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from scipy.special import gammainc

from flawlens.simulation import convex
from flawlens.simulation.fields import directions
from flawlens.simulation.points import poisson

BALL = 4 / 3 * math.pi


def spheres(rng: np.random.Generator, size: np.ndarray, fraction: float, radii: np.ndarray) -> convex.Grains:
    return convex.balls(*_germs(rng, size, _cover(fraction) / BALL, radii, reach=1))


def cylinders(
    rng: np.random.Generator, size: np.ndarray, fraction: float, radii: np.ndarray, aspect: float
) -> convex.Grains:
    centres, drawn = _germs(rng, size, _cover(fraction) / (2 * math.pi * aspect), radii, math.hypot(1, aspect))
    return convex.cylinders(centres, drawn, directions(rng, len(drawn), 3), aspect)


def cubes(rng: np.random.Generator, size: np.ndarray, fraction: float, radii: np.ndarray) -> convex.Grains:
    centres, drawn = _germs(rng, size, _cover(fraction) / 8, radii, math.sqrt(3))
    return convex.cubes(centres, drawn, rotations(rng, len(drawn)))


def clustered_spheres(
    rng: np.random.Generator, size: np.ndarray, fraction: float, radii: np.ndarray, cluster_size: float
) -> convex.Grains:
    """The Cox-Boolean model: germs fall only inside a Boolean model of balls `cluster_size` times as large.

    Those fill the square root of `fraction`, so that clusters and the space within them are about equally porous.
    """
    cluster_radius = cluster_size * radii.mean()
    cover = _cover_in_clusters(fraction, tuple((radii / cluster_radius).round(6)))
    centres, drawn = _germs(rng, size, cover / BALL, radii, reach=1)
    inside = _is_near(_clusters(rng, size, fraction, cluster_radius, radii.max()), centres, cluster_radius)
    return convex.balls(centres[inside], drawn[inside])


def rotations(rng: np.random.Generator, count: int) -> np.ndarray:
    """Matrices (count, 3, 3), uniform among all rotations."""
    return Rotation.from_quat(directions(rng, count, 4)).as_matrix()


def _cover(fraction: float) -> float:
    """The mean number of grains over a point that gives this volume fraction, by Miles' formula."""
    return -math.log1p(-fraction)


def _germs(
    rng: np.random.Generator, size: np.ndarray, density: float, radii: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and radii of the grains that may meet the box, `density` of them per mean cubed radius."""
    margin = reach * radii.max()
    centres = poisson(rng, size + 2 * margin, density / np.mean(radii**3)) - margin
    return centres, rng.choice(radii, len(centres))


def _clusters(rng: np.random.Generator, size: np.ndarray, fraction: float, radius: float, margin: float) -> cKDTree:
    centres, _ = _germs(rng, size, _cover(math.sqrt(fraction)) / BALL, np.array([radius]), 1 + margin / radius)
    return cKDTree(centres)


def _is_near(centres: cKDTree, points: np.ndarray, radius: float) -> np.ndarray:
    return np.isfinite(centres.query(points, distance_upper_bound=radius)[0])


@lru_cache
def _cover_in_clusters(fraction: float, radii: tuple[float, ...]) -> float:
    """As `_cover`, where only germs within clusters of radius 1 count. It has no closed form.

    Grains are put over each of many points until one has its germ in a cluster. If that is the kth, the point is
    covered when a Poisson count reaches k.
    """
    rng, size, sizes = np.random.default_rng(0), np.full(3, 50.0), np.array(radii)
    clusters = _clusters(rng, size, fraction, 1, sizes.max())
    points, tries, covered = rng.random((20_000, 3)) * size, np.arange(1, 13), []
    total = len(points)
    for _ in tries:
        # Large grains lie over a given point more often.
        reach = rng.choice(sizes, len(points), p=sizes**3 / np.sum(sizes**3)) * np.cbrt(rng.random(len(points)))
        hit = _is_near(clusters, points + directions(rng, len(points), 3) * reach[:, None], 1)
        covered.append(hit.sum() / total)
        points = points[~hit]
    return brentq(lambda cover: gammainc(tries, cover) @ covered - fraction, 0, 20)
