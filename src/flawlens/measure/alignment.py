"""The shift of a specimen between two scans, estimated from its flaws."""

from dataclasses import dataclass

import numpy as np

from flawlens.blocks import Window, is_blank, window_shape
from flawlens.measure.volumes import VolumeMeasures, point_on
from flawlens.scan import Pixels

MOST_SHIFT, WINDOW, FLAWS_TRIED = 24, 96, 4
MIN_FOUND_AGAIN, MIN_GAIN, AS_GOOD = 0.5, 0.1, 0.99


@dataclass(frozen=True)
class Placed:
    """A volume whose first voxel lies at `corner` of a larger, otherwise empty one of `shape`."""

    pixels: Pixels
    corner: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    def __getitem__(self, window: Window) -> np.ndarray:
        wanted = np.array([(cut.start, cut.stop) for cut in window]).T - self.corner
        start, stop = wanted.clip(0, self.pixels.shape).tolist()
        block, there = np.zeros(window_shape(window), self.dtype), tuple(map(slice, start, stop))
        if np.less(start, stop).all() and not is_blank(self.pixels, there):
            block[tuple(map(slice, start - wanted[0], stop - wanted[0]))] = self.pixels[there]
        return block


def estimate_shift(earlier: Pixels, later: Pixels, measured: VolumeMeasures) -> tuple[int, ...]:
    """The voxels (z, y, x) by which the largest flaws of `earlier`, which was `measured`, have moved in `later`.

    It is the shortest shift that lays them on later flaws about as well as any. A flat or widening crack fits at many
    shifts, so none is given unless it clearly does better than leaving the scans as they are.
    """
    from scipy.signal import fftconvolve

    grid, overlap, voxels = np.array(measured.grid), np.zeros((2 * MOST_SHIFT + 1,) * 3), 0
    size = np.minimum(WINDOW, grid)
    around = Placed(later, (MOST_SHIFT,) * 3, tuple(grid + 2 * MOST_SHIFT))
    for index in measured.findings.largest(FLAWS_TRIED):
        start = np.clip(point_on(measured.findings[index], measured) - size // 2, 0, grid - size)
        before = np.asarray(earlier[tuple(map(slice, start.tolist(), (start + size).tolist()))]) > 0
        after = around[tuple(map(slice, start, start + size + 2 * MOST_SHIFT))] > 0
        overlap += fftconvolve(after.astype(np.float32), np.flip(before).astype(np.float32), "valid")
        voxels += int(before.sum())
    share = overlap / max(voxels, 1)
    if share.max() < max(MIN_FOUND_AGAIN, share[(MOST_SHIFT,) * 3] + MIN_GAIN):
        return 0, 0, 0
    shifts = np.argwhere(share >= AS_GOOD * share.max()) - MOST_SHIFT
    return tuple(shifts[(shifts**2).sum(axis=1).argmin()].tolist())
