"""Tightly packed stones. The darker mortar between them forms sheets, which are easily taken for cracks."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from flawlens.filters.gaussian import gaussian_taps
from flawlens.filters.resampling import enlarged
from flawlens.simulation.fields import directions, filtered, log_uniform, waves

STEP = 2
NEIGHBOURS = 4


def packed_stones(
    rng: np.random.Generator, shape: Sequence[int], sizes: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """How deep each voxel lies in a stone, negative in the mortar, and a standard normal number for its stone.

    Stones are stretched Voronoi cells about `size` across, with rounded corners, drawn back from their faces unevenly.
    """
    axes, coarse = len(shape), [-(-length // STEP) for length in shape]
    points = np.indices(coarse, np.float32).reshape(axes, -1).T * (STEP * sizes)
    along = directions(rng, 1, axes)[0]
    points -= rng.uniform(0, 0.5) * np.outer(points @ along, along)
    low, high = points.min(0) - size / 2, points.max(0) + size / 2
    seeds = rng.uniform(low, high, (NEIGHBOURS + round(np.prod((high - low) / size)), axes))
    distances, nearest = cKDTree(seeds).query(points, NEIGHBOURS)
    own = nearest[:, 0]
    apart = np.linalg.norm(seeds[nearest[:, 1:]] - seeds[own, None], axis=2)
    faces = (distances[:, 1:] ** 2 - distances[:, :1] ** 2) / (2 * apart)
    rounding, gap = size * rng.uniform(0.02, 0.08), log_uniform(rng, 0.7, max(0.1 * size, 1))
    depth = -rounding * np.log(np.exp(-faces / rounding).sum(1)) - gap * rng.uniform(0.3, 1.7, len(seeds))[own]
    # Each stone gets another part of the waves, or neighbours would fit together like the sides of a crack.
    shifted = points + rng.uniform(0, 10 * size, seeds.shape)[own]
    depth += gap * (rng.uniform(0.2, 0.7) * waves(rng, shifted, size) + 0.15 * waves(rng, shifted, size / 4))
    depth = np.minimum(depth, faces.min(1) - gap / 3)
    depth[(rng.random(len(seeds)) < rng.uniform(0, 0.5))[own]] = -size
    whole = tuple(slice(0, length) for length in shape)
    fields = (depth.clip(-10), rng.standard_normal(len(seeds))[own])
    depth, shade = (enlarged(field.reshape(coarse), (STEP,) * axes, whole) for field in fields)
    return depth, shade


def bleeding(rng: np.random.Generator, stones: np.ndarray) -> np.ndarray:
    """Where water that rose under the stones left the mortar porous: 1 at their faces, and fading away from them."""
    reach = log_uniform(rng, 3, 12)
    blurred = filtered(stones.astype(np.float32), [gaussian_taps(reach)] * stones.ndim)
    up = directions(rng, 1, stones.ndim)[0].astype(np.float32)
    slope = sum(part * gradient for part, gradient in zip(up, np.gradient(blurred), strict=True))
    return np.clip(4 * reach * slope, 0, 1)
