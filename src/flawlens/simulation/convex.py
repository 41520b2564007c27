"""Convex grains, each an ellipsoid cut by planes, and how they are drawn into voxels."""

import math
from dataclasses import dataclass

import numpy as np

from flawlens.compiling import kernel


@dataclass(frozen=True)
class Grains:
    """An offset d from a grain's centre lies inside if d·`quadric`·d ≤ 1, and d·plane ≤ 1 for each of its planes.

    `planes` has rows (z, y, x); those of grain i run from `starts[i]` to `starts[i + 1]`.
    `reach` is how far each grain extends from its centre at most.
    """

    centres: np.ndarray
    quadrics: np.ndarray
    planes: np.ndarray
    starts: np.ndarray
    reach: np.ndarray

    def drawn(self, shape: tuple[int, ...], voxel: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each voxel whose centre lies in a grain gets that grain's value."""
        image = np.zeros(shape, np.uint8)
        _draw(image, voxel, self.centres, self.quadrics, self.planes, self.starts, self.reach, values)
        return image


def balls(centres: np.ndarray, radii: np.ndarray) -> Grains:
    return _cut(centres, np.eye(3) / radii[:, None, None] ** 2, np.empty((len(radii), 0, 3)), radii)


def cylinders(centres: np.ndarray, radii: np.ndarray, axes: np.ndarray, aspect: float) -> Grains:
    """`aspect` is the length over the diameter."""
    # Not quite flat along the axis, so that the quadric has an inverse.
    quadrics = (np.eye(3) - (1 - 1e-9) * axes[:, :, None] * axes[:, None]) / radii[:, None, None] ** 2
    ends = np.stack([axes, -axes], 1) / (aspect * radii[:, None, None])
    return _cut(centres, quadrics, ends, radii * math.hypot(1, aspect))


def cubes(centres: np.ndarray, half_edges: np.ndarray, rotations: np.ndarray) -> Grains:
    around = balls(centres, half_edges * math.sqrt(3))
    faces = np.concatenate([rotations, -rotations], 1) / half_edges[:, None, None]
    return _cut(centres, around.quadrics, faces, around.reach)


def _cut(centres: np.ndarray, quadrics: np.ndarray, planes: np.ndarray, reach: np.ndarray) -> Grains:
    return Grains(centres, quadrics, planes.reshape(-1, 3), np.arange(len(centres) + 1) * planes.shape[1], reach)


@kernel
def _within(low: float, high: float, size: float, count: int) -> tuple[int, int]:
    """The range of voxels whose centres lie between two positions."""
    return math.ceil(min(max(low / size - 0.5, 0), count)), math.floor(max(min(high / size + 0.5, count), 0))


@kernel
def _draw(
    image: np.ndarray,
    voxel: np.ndarray,
    centres: np.ndarray,
    quadrics: np.ndarray,
    planes: np.ndarray,
    starts: np.ndarray,
    reach: np.ndarray,
    values: np.ndarray,
) -> None:
    """A convex grain meets a row of voxels in one interval, so only its two ends are computed."""
    for grain in range(len(centres)):
        cz, cy, cx = centres[grain]
        q, far, value = quadrics[grain], reach[grain], values[grain]
        # Completing the squares leaves xx·(x - middle)² + yy·(y - middle)² + zz·z² ≤ 1.
        xx, x_per_z, x_per_y = q[2, 2], -q[0, 2] / q[2, 2], -q[1, 2] / q[2, 2]
        yy = q[1, 1] - xx * x_per_y**2
        y_per_z = -(q[0, 1] - xx * x_per_y * x_per_z) / yy
        zz = q[0, 0] - xx * x_per_z**2 - yy * y_per_z**2
        first_z, last_z = _within(cz - far, cz + far, voxel[0], image.shape[0])
        for z in range(first_z, last_z):
            dz = (z + 0.5) * voxel[0] - cz
            room = 1 - zz * dz**2
            if room <= 0:
                continue
            middle, half = y_per_z * dz, math.sqrt(room / yy)
            first_y, last_y = _within(
                cy + max(middle - half, -far), cy + min(middle + half, far), voxel[1], image.shape[1]
            )
            for y in range(first_y, last_y):
                dy = (y + 0.5) * voxel[1] - cy
                half = math.sqrt(max(room - yy * (dy - middle) ** 2, 0) / xx)
                low, high = x_per_z * dz + x_per_y * dy - half, x_per_z * dz + x_per_y * dy + half
                for plane in range(starts[grain], starts[grain + 1]):
                    end = (1 - planes[plane, 0] * dz - planes[plane, 1] * dy) / planes[plane, 2]
                    if planes[plane, 2] > 0:
                        high = min(high, end)
                    else:
                        low = max(low, end)
                first_x, last_x = _within(cx + low, cx + high, voxel[2], image.shape[2])
                image[z, y, first_x:last_x] = value
