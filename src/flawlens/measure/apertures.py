"""The local aperture of flaws in a volume, voxel by voxel, and its distribution."""

from dataclasses import dataclass

import numpy as np

from flawlens.blocks import Window, window_shape
from flawlens.measure.pieces import Pieces, Rows, find_pieces
from flawlens.measure.surroundings import Surroundings, read_surroundings
from flawlens.scan import Pixels
from flawlens.units import Spacing, elongations

STEPS = 16
"""Apertures are whole numbers of steps, this many to the finest voxel size. 0 means that it could not be measured."""
REACHES = (16, 40, 100, 200, 360)
"""The longest chords tried in turn, in the finest voxel size. A crack 200 wide has chords of 347 at the worst tilt."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """`voxels[i]` flaw voxels of volume `voxel_volume` have the aperture i * `step`, for i above 0."""

    voxels: np.ndarray
    step: float
    voxel_volume: float

    @property
    def apertures(self) -> np.ndarray:
        return np.arange(len(self.voxels)) * self.step

    @property
    def areas(self) -> np.ndarray:
        """The area of mid-surface that has each aperture."""
        return self.voxels * self.voxel_volume / np.maximum(self.apertures, self.step)

    def percentile(self, percent: float) -> float:
        return float(self.apertures[np.searchsorted(self.areas.cumsum(), percent / 100 * self.areas.cumsum()[-1])])

    def binned(self, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The middles of bins `steps` wide, at 1, 2, ... times that width, and the area and volume in each.

        The first bin also takes all that is narrower.
        """
        number = np.maximum((np.arange(len(self.voxels)) + steps // 2) // steps - 1, 0)
        areas, volumes = np.bincount(number, self.areas), np.bincount(number, self.voxels) * self.voxel_volume
        return np.arange(1, len(areas) + 1) * steps * self.step, areas, volumes


def voxel_size(spacing: Spacing | None) -> tuple[np.ndarray, float, str]:
    """The sides of a voxel over its finest side, that finest side, and its unit."""
    return elongations(spacing, 3).round(9), float(min(spacing or [1])), "mm" if spacing else "px"


def nearby(mask: Pixels, class_number: int, rows: Rows, pitch: np.ndarray, reach: int = REACHES[0]) -> Surroundings:
    """As much of the mask as chords of up to `reach` depend on."""
    voxels = _in_voxels(reach, pitch)
    halo = np.maximum(1.5 * voxels + 4, (voxels * pitch).max() / 3 / pitch + 1)
    return read_surroundings(mask, class_number, rows, halo.astype(np.int64))


def _in_voxels(reach: int, pitch: np.ndarray) -> np.ndarray:
    return np.maximum(np.ceil(reach / pitch), 2).astype(np.int64)


def measure_apertures(
    mask: Pixels, pieces: Pieces, pitch: np.ndarray, surroundings: dict[int, Surroundings]
) -> tuple[np.ndarray, np.ndarray]:
    """For the voxels of all rows in turn: the aperture in steps, and whether it lies on the mid-surface."""
    from flawlens.measure.chords import FURTHER, measure_chords

    rows = pieces.rows
    offset = np.cumsum(rows.length) - rows.length
    aperture, central = np.full(rows.length.sum(), FURTHER, np.float32), np.zeros(rows.length.sum(), bool)
    for class_number, around in surroundings.items():
        pending = np.flatnonzero(pieces.class_number[rows.piece] == class_number)
        for reach in REACHES:
            part = rows[pending]
            if reach != REACHES[0]:
                around = nearby(mask, class_number, part, pitch, reach)
            limits = _in_voxels(reach, pitch)
            measure_chords(around, pitch, limits, part.first, part.length, offset[pending], aperture, central)
            pending = pending[np.minimum.reduceat(aperture, offset)[pending] == FURTHER]
            if not len(pending):
                break
    aperture *= STEPS
    return np.rint(aperture.clip(0, 2**16 - 1, out=aperture), out=aperture).astype(np.uint16), central


def surroundings_by_class(mask: Pixels, pieces: Pieces, pitch: np.ndarray) -> dict[int, Surroundings]:
    classes = pieces.class_number[pieces.rows.piece]
    return {
        number: nearby(mask, number, pieces.rows[classes == number], pitch) for number in np.unique(classes).tolist()
    }


def aperture_block(mask: Pixels, core: Window, *, spacing: Spacing | None) -> np.ndarray:
    """One block of the aperture map: 0 outside the flaws, and NaN where it cannot be measured."""
    block = np.zeros(window_shape(core), np.float32)
    if pieces := find_pieces(mask, None, core):
        pitch, finest, _ = voxel_size(spacing)
        steps, _ = measure_apertures(mask, pieces, pitch, surroundings_by_class(mask, pieces, pitch))
        block[np.asarray(mask[core]) > 0] = np.where(steps, steps * np.float32(finest / STEPS), np.float32("nan"))
    return block
