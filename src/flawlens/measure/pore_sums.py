"""What adds up over the blocks of a porous volume: its pore voxels, their surface and their Euler number.

`pores` (z, y, x) is boolean throughout, and `pitch` holds the sides of a voxel.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from flawlens.blocks import Window, blocks, core_size, window_shape
from flawlens.formats.lazy import LazyPixels
from flawlens.measure.pieces import find_pieces, with_next_layer
from flawlens.measure.surroundings import BORDER, read_surroundings
from flawlens.measure.voxel_sums import AREA_STEPS, add_surfaces
from flawlens.scan import Pixels

BLOCK_VOXELS = 2**21
CELLS = np.array(list(product((0, 1), repeat=3)))
"""A voxel, and the pairs, squares and cube that it forms with the next ones along the marked axes."""
SIGNS = (-1) ** CELLS.sum(1)
MOST_RESTORED = 1.2
SHORTEST_HALVED = 8


@dataclass(frozen=True, eq=False)
class Counts:
    """The pore voxels of each slice, and how often each of the `CELLS` is all pore."""

    grid: tuple[int, ...]
    by_slice: np.ndarray
    cells: np.ndarray

    @property
    def euler_number(self) -> int:
        return int(SIGNS @ self.cells)

    @property
    def euler_per_voxel(self) -> float:
        """Each count is divided by the places where its cell fits, so the faces of the scan add nothing."""
        return float(SIGNS @ (self.cells / np.maximum(np.subtract(self.grid, CELLS).prod(1), 1)))


def count_pores(pores: Pixels) -> Counts:
    by_slice, cells = np.zeros(pores.shape[0], int), np.zeros(len(CELLS), int)
    for core in _cores(pores):
        values, size = np.asarray(pores[with_next_layer(core, pores.shape)]), window_shape(core)
        by_slice[core[0]] += [np.count_nonzero(plane) for plane in values[tuple(map(slice, size))]]
        cells += _count_cells(values, size)
    return Counts(pores.shape, by_slice, cells)


def surface_density(pores: Pixels, pitch: np.ndarray) -> float:
    """Surface per volume.

    Voxels round off edges and narrow gaps, and voxels twice as large lose twice as much. So the difference to a mask
    of every second voxel is what has been lost. That fails for walls one voxel thin, hence the bound.
    """
    steps = np.where(np.array(pores.shape) < SHORTEST_HALVED, 1, 2)
    fine = _rounded_surface(pores, pitch)
    coarse = np.mean([_rounded_surface(_thinned(pores, steps, first), pitch * steps) for first in (0, 1)])
    return float(np.clip(2 * fine - coarse, fine, MOST_RESTORED * fine))


def _cores(pores: Pixels) -> Iterator[Window]:
    return (block.core for block in blocks(pores.shape, core_size(pores.shape, BLOCK_VOXELS)))


def _count_cells(values: np.ndarray, core: tuple[int, ...]) -> list[int]:
    """In the order of `CELLS`, those that begin in the core."""
    if not core:
        return [int(np.count_nonzero(values))]
    # Each axis in turn comes first, and then moves to the back.
    choices = values[: core[0]], values[:-1] & values[1:]
    return [count for chosen in choices for count in _count_cells(np.moveaxis(chosen, 0, -1), core[1:])]


def _rounded_surface(pores: Pixels, pitch: np.ndarray) -> float:
    sums = np.zeros((1, 4))
    for core in _cores(pores):
        if (pieces := find_pieces(pores, None, core)) and len((rows := pieces.rows).length):
            around = read_surroundings(pores, 1, rows, np.full(3, BORDER))
            add_surfaces(around, pitch.prod() / pitch, rows.first, rows.length, np.zeros_like(rows.piece), sums)
    return sums[0, :3].sum() / AREA_STEPS / (math.prod(pores.shape) * pitch.prod())


def _thinned(pores: Pixels, steps: np.ndarray, first: int) -> Pixels:
    kept = [range(first % step, length, step) for length, step in zip(pores.shape, steps.tolist(), strict=True)]

    def read(window: Window) -> np.ndarray:
        parts = (places[side] for places, side in zip(kept, window, strict=True))
        return pores[*(slice(part.start, part.stop, part.step) for part in parts)]

    return LazyPixels("The mask", tuple(map(len, kept)), pores.dtype, read)
