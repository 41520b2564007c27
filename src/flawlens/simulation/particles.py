"""Packed irregular particles, which touch but never overlap."""

import numpy as np
from scipy.optimize import brentq

from flawlens.simulation.boolean import BALL, rotations
from flawlens.simulation.convex import Grains
from flawlens.simulation.fields import directions
from flawlens.simulation.points import close_pairs, pushed_apart

FACETS = 10
REACH = 2
"""No particle extends further than so many of its radii."""
DENSEST_BALLS, MOST_GROWTH = 0.6, 10
SAMPLED, RAYS = 1500, 48


def particles(rng: np.random.Generator, size: np.ndarray, fraction: float, radii: np.ndarray) -> Grains:
    """Balls are packed, and each is replaced by a chipped ellipsoid that ends at a plane towards each neighbour.

    The ellipsoids grow together until the particles have the volume that the balls had.
    """
    margin = REACH * radii.max()
    box = np.maximum(size, 2 * margin) + 2 * margin  # Wide enough that two particles meet on one side only.
    # Evenly spaced quantiles keep the total volume, even with few particles.
    count = max(round(fraction * box.prod() / (BALL * np.mean(radii**3))), 1)
    radii = radii[((np.arange(count) + 0.5) / count * len(radii)).astype(int)]
    packable = radii * min(1, DENSEST_BALLS / fraction) ** (1 / 3)
    centres = pushed_apart(rng.random((count, 3)) * box, packable, box, steps=20)

    half_axes = np.exp(rng.uniform(-0.3, 0.3, (count, 3, 1)))
    half_axes /= np.cbrt(half_axes.prod(1, keepdims=True))
    stretch = rotations(rng, count) / (half_axes * radii[:, None, None])
    facets = directions(rng, count * FACETS, 3).reshape(count, FACETS, 3) / rng.uniform(0.55, 0.9, (count, FACETS, 1))
    facets = facets @ stretch
    owners, walls = _walls(centres, radii, box)

    growth = _growth(rng, radii, stretch, facets, owners, walls)
    stretch = _within_reach(stretch, radii, growth)
    owners = np.concatenate([np.repeat(np.arange(count), FACETS), owners])
    order = np.argsort(owners, kind="stable")
    planes = np.concatenate([facets.reshape(-1, 3) / growth, walls])[order]
    starts = np.searchsorted(owners[order], np.arange(count + 1))
    return Grains(centres - margin, stretch.swapaxes(1, 2) @ stretch, planes, starts, REACH * radii)


def _within_reach(stretch: np.ndarray, radii: np.ndarray, growth: float) -> np.ndarray:
    """The rows of `stretch` are an ellipsoid's axes, each divided by its half length."""
    half_axes = 1 / np.linalg.norm(stretch, axis=2, keepdims=True)
    return stretch * half_axes / np.minimum(growth * half_axes, REACH * radii[:, None, None])


def _walls(centres: np.ndarray, radii: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between two particles that could meet, a plane divides the distance as their radii do. Each gets its side."""
    one, other, apart = close_pairs(centres, REACH * radii, box)
    plane = apart * ((radii[one] + radii[other]) / np.sum(apart**2, 1))[:, None]
    return np.concatenate([one, other]), np.concatenate([-plane / radii[one, None], plane / radii[other, None]])


def _growth(
    rng: np.random.Generator,
    radii: np.ndarray,
    stretch: np.ndarray,
    facets: np.ndarray,
    owners: np.ndarray,
    walls: np.ndarray,
) -> float:
    """A particle's volume is that of a ball with the mean cube of its extent along rays from its centre."""
    step = -(-len(radii) // SAMPLED)
    sampled = slice(step // 2, None, step)
    radii, stretch = radii[sampled], stretch[sampled]
    rays = directions(rng, RAYS, 3).T
    by_facets = (facets[sampled] @ rays).max(1)
    by_walls = np.zeros_like(by_facets)
    kept = owners % step == step // 2
    np.maximum.at(by_walls, owners[kept] // step, walls[kept] @ rays)

    def excess(growth: float) -> float:
        by_ellipsoid = np.linalg.norm(_within_reach(stretch, radii, growth) @ rays, axis=1)
        extents = 1 / np.maximum(np.maximum(by_ellipsoid, by_facets / growth), by_walls)
        return np.mean(extents**3) - np.mean(radii**3)

    # A few giants among small grains may fill their walls and still fall a little short.
    return brentq(excess, 0.5, MOST_GROWTH, xtol=1e-3) if excess(MOST_GROWTH) > 0 else MOST_GROWTH
