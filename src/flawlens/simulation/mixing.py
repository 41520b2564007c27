"""What is mixed into cement paste: aggregate, pores and fibres."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from flawlens.simulation.drawing import as_volume, in_space, paint_grains
from flawlens.simulation.fields import directions, log_uniform
from flawlens.simulation.points import poisson

FACES = 10


@dataclass
class Batch:
    """Paints into `grey`. An image is a section through the same solids as a volume has."""

    rng: np.random.Generator
    grey: np.ndarray
    sizes: np.ndarray
    taken: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.taken = np.zeros(self.grey.shape, bool)

    def add_aggregate(self, largest: float) -> None:
        """Gravel or crushed stone in three sizes, the largest first, brighter or darker than the paste."""
        rng = self.rng
        mean, scatter = 1 + rng.uniform(-0.2, 0.35), rng.uniform(0.02, 0.14)
        roundness, darkening = rng.uniform(0.55, 0.95), rng.uniform(0, 0.12) * (rng.random() < 0.5)
        amount = rng.uniform(0.05, 0.6) if rng.random() < 0.2 else rng.uniform(0.8, 2)
        for radius in largest / 2 / 2.4 ** np.arange(3):
            if radius < 1.5:
                break
            centres = self._centres(0.8 * radius, amount * (1 if radius > 4 else 0.5))
            count = len(centres)
            radii = np.sort(radius * rng.uniform(0.6, 1.1, (count, 1)), 0)[::-1] * rng.uniform(0.65, 1.35, (count, 3))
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
        lobes = np.repeat(self._centres(largest, log_uniform(rng, 0.001, 0.03)), 6, 0)
        lobes += rng.normal(0, 0.45 * largest, lobes.shape)
        self._paint(
            lobes, largest * rng.uniform(0.25, 0.9, (len(lobes), 3)), _plain(np.zeros(len(lobes))), roundness=0.8
        )
        specks = self._centres(1.5, log_uniform(rng, 1e-5, 3e-3))
        self._paint(specks, rng.uniform(0.6, 2.4, (len(specks), 3)), _plain(1.3 + rng.exponential(0.7, len(specks))))
        # Bubbles stay round whatever they touch.
        self.taken[:] = False
        for radius in np.geomspace(largest, max(largest / 6, 1), 3):
            centres = self._centres(radius, porosity / 3)
            radii = radius * rng.uniform(0.6, 1.3, (len(centres), 1)) * rng.uniform(0.9, 1.1, (len(centres), 3))
            filled = rng.uniform(0, 0.7, len(centres)) * (rng.random(len(centres)) < 0.25)
            self._paint(centres, radii, _plain(filled))

    def add_fibres(self) -> None:
        """Straight fibres of steel, which is bright, or of polymer, which is nearly as dark as air."""
        rng = self.rng
        radius = log_uniform(rng, 0.8, 4)
        half_length = radius * rng.uniform(15, 40)
        centres = self._centres((radius**2 * half_length) ** (1 / 3), log_uniform(rng, 0.002, 0.02), half_length)
        value = rng.uniform(1.8, 4) if rng.random() < 0.5 else rng.uniform(0.1, 0.5)
        radii = np.tile([radius, radius, half_length], (len(centres), 1))
        self._paint(centres, radii, _plain(np.full(len(centres), value)))

    def _centres(self, radius: float, fraction: float, reach: float = 0) -> np.ndarray:
        """Of solids as large as balls of this radius, that would fill `fraction` if they did not overlap."""
        reach = reach or radius
        size = in_space(np.multiply(self.grey.shape, self.sizes)) + 2 * reach
        return poisson(self.rng, size, fraction / (4.19 * radius**3)) - reach

    def _paint(
        self, centres: np.ndarray, radii: np.ndarray, looks: np.ndarray, *, roundness: float = 1, solid: bool = False
    ) -> None:
        """Below a `roundness` of 1, flat faces cut the ellipsoids at about that share of their size."""
        count, faces = len(centres), FACES if roundness < 1 else 0
        if not count:
            return
        turns = Rotation.from_quat(directions(self.rng, count, 4)).as_matrix()
        # The outer half voxel is where the partial volume fades out.
        axes = turns * (radii[:, None] + 0.5)
        inverse = turns / (radii[:, None] + 0.5)
        normals = directions(self.rng, count * faces, 3).reshape(count, faces, 3)
        distances = np.linalg.norm(normals @ axes, axis=2) * (roundness + self.rng.uniform(-0.1, 0.2, (count, faces)))
        paint_grains(
            as_volume(self.grey),
            as_volume(self.taken),
            in_space(self.sizes, 1e6),
            centres,
            inverse @ inverse.transpose(0, 2, 1),
            np.linalg.norm(axes, axis=2),
            np.dstack([normals, distances]),
            looks,
            solid,
        )


def _plain(values: np.ndarray) -> np.ndarray:
    return np.column_stack([values, np.zeros((len(values), 3))])
