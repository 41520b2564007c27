"""What is mixed into cement paste: aggregate, pores and fibres."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from flawlens.simulation.drawing import as_volume, in_space, paint_grains
from flawlens.simulation.fields import directions, log_uniform
from flawlens.simulation.points import poisson
from flawlens.simulation.stones import bleeding, packed_stones

FACES, FORMS = 10, 200
BLEEDING_SHARE = 0.6
MOST_OF_A_SIZE = 100_000
"""Bounds the time that a large volume takes, in which the finest sand and pores are then sparser."""


@dataclass
class Batch:
    """Paints into `grey`. An image is a section through the same solids as a volume has."""

    rng: np.random.Generator
    grey: np.ndarray
    sizes: np.ndarray
    taken: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.taken = np.zeros(self.grey.shape, bool)

    def add_packed_aggregate(self, largest: float) -> None:
        """Bright stones that nearly touch, with sand between them."""
        rng, paste = self.rng, self.grey.copy()
        lift = rng.uniform(0.2, 0.8)
        self.add_aggregate(log_uniform(rng, 3.5, max(largest / 3, 12)), 1 + lift * rng.uniform(0.5, 1))
        depth, shade = packed_stones(rng, paste.shape, self.sizes, max(0.7 * largest, 12))
        # Sand cannot pack against a wall, which leaves a dark seam of paste around each stone.
        self.grey -= (self.grey - paste) * np.clip(1.2 + depth / rng.uniform(0.5, 6), 0, 1)
        if rng.random() < BLEEDING_SHARE:
            self.grey *= 1 - rng.uniform(0.15, 0.5) * bleeding(rng, depth > 0)
        stones = 1 + lift * (1 + rng.uniform(0.1, 0.4) * shade) + rng.uniform(0, 0.8) * (paste - 1)
        self.grey += (stones - self.grey) * np.clip(depth + 0.5, 0, 1)
        self.taken[:] = depth > 0

    def add_aggregate(self, largest: float, mean: float) -> None:
        """Gravel or crushed stone in three sizes, the largest first, with grey values around `mean`."""
        rng = self.rng
        scatter = rng.uniform(0.02, 0.14)
        roundness, darkening = rng.uniform(0.55, 0.95), rng.uniform(0, 0.12) * (rng.random() < 0.5)
        amount = rng.uniform(0.05, 0.6) if rng.random() < 0.2 else rng.uniform(0.8, 2)
        for radius in largest / 2 / 2.4 ** np.arange(3):
            if radius < 1.5:
                break
            centres = self._centres(0.8 * radius, amount * (1 if radius > 4 else 0.5))
            count = len(centres)
            radii = radius * rng.uniform(0.6, 1.1, (FORMS, 1)) * rng.uniform(0.65, 1.35, (FORMS, 3))
            values = np.clip(rng.normal(mean, scatter, count), 0.65, None) + rng.exponential(0.4, count) * (
                rng.random(count) < 0.04
            )
            borders = rng.uniform(0.3, 1, count) * min(0.2 * radius, 2.5)
            looks = np.column_stack([values, rng.uniform(0, 1, count), borders, darkening * rng.random(count)])
            self._paint(centres, radii, looks, roundness=roundness, solid=True)

    def add_pores(self, grain: float) -> None:
        """Ragged compaction voids, dense specks and round air voids. They come last."""
        rng = self.rng
        porosity, largest = log_uniform(rng, 0.004, 0.25), max(grain * rng.uniform(0.08, 0.3), rng.uniform(2, 6))
        lobes = np.repeat(self._centres(largest, log_uniform(rng, 0.001, 0.03))[: MOST_OF_A_SIZE // 6], 6, 0)
        lobes += rng.normal(0, 0.45 * largest, lobes.shape)
        self._paint(lobes, largest * rng.uniform(0.25, 0.9, (FORMS, 3)), _plain(np.zeros(len(lobes))), roundness=0.8)
        specks = self._centres(1.5, log_uniform(rng, 1e-5, 3e-3))
        self._paint(specks, rng.uniform(0.6, 2.4, (FORMS, 3)), _plain(1.3 + rng.exponential(0.7, len(specks))))
        # Bubbles stay round whatever they touch.
        self.taken[:] = False
        for radius in np.geomspace(largest, max(largest / 6, 1), 3):
            centres = self._centres(radius, porosity / 3)
            radii = radius * rng.uniform(0.6, 1.3, (FORMS, 1)) * rng.uniform(0.9, 1.1, (FORMS, 3))
            filled = rng.uniform(0, 0.7, len(centres)) * (rng.random(len(centres)) < 0.25)
            self._paint(centres, radii, _plain(filled))

    def add_fibres(self) -> None:
        """Straight fibres of steel, which is bright, or of polymer, which is nearly as dark as air."""
        rng = self.rng
        radius = log_uniform(rng, 0.8, 4)
        half_length = radius * rng.uniform(15, 40)
        centres = self._centres((radius**2 * half_length) ** (1 / 3), log_uniform(rng, 0.002, 0.02), half_length)
        value = rng.uniform(1.8, 4) if rng.random() < 0.5 else rng.uniform(0.1, 0.5)
        radii = np.tile([radius, radius, half_length], (FORMS, 1))
        self._paint(centres, radii, _plain(np.full(len(centres), value)))

    def _centres(self, radius: float, fraction: float, reach: float = 0) -> np.ndarray:
        """Of solids as large as balls of this radius, that would fill `fraction` if they did not overlap."""
        reach = reach or radius
        size = in_space(np.multiply(self.grey.shape, self.sizes)) + 2 * reach
        return poisson(self.rng, size, min(fraction / (4.19 * radius**3), MOST_OF_A_SIZE / size.prod())) - reach

    def _paint(
        self, centres: np.ndarray, radii: np.ndarray, looks: np.ndarray, *, roundness: float = 1, solid: bool = False
    ) -> None:
        """Each solid takes one of the `radii`. Flat faces cut it at the share `roundness` of its size, if below 1."""
        rng, count, faces = self.rng, len(radii), FACES if roundness < 1 else 0
        turns = Rotation.from_quat(directions(rng, count, 4)).as_matrix()
        # The outer half voxel is where the partial volume fades out.
        axes, inverse = turns * (radii[:, None] + 0.5), turns / (radii[:, None] + 0.5)
        normals = directions(rng, count * faces, 3).reshape(count, faces, 3)
        distances = np.linalg.norm(normals @ axes, axis=2) * (roundness + rng.uniform(-0.1, 0.2, (count, faces)))
        grains = np.column_stack([centres, rng.integers(count, size=len(centres)), looks])
        # Neighbours are painted one after the other, while their voxels are in the cache.
        grains = grains[np.lexsort((centres[:, ::-1] // (32 + 4 * radii.max())).T.astype(np.int16))]
        paint_grains(
            as_volume(self.grey),
            as_volume(self.taken),
            in_space(self.sizes, 1e6),
            grains,
            inverse @ inverse.transpose(0, 2, 1),
            np.linalg.norm(axes, axis=2),
            np.dstack([normals, distances]),
            solid,
        )


def _plain(values: np.ndarray) -> np.ndarray:
    return np.column_stack([values, np.zeros((len(values), 3))])
