"""Thin flaws down to lines one cell wide."""

from dataclasses import dataclass

import numpy as np

from flawlens.measure.runs import Runs
from flawlens.measure.silhouettes import COMPASS, Silhouettes

CELLS_ACROSS = 5
"""Thick flaws are thinned on coarser cells, about this many across, so that time follows outline and not area."""
MOST_CELLS = 8_000_000
"""Thinning takes up to about 300 bytes a cell. Only a phase that percolates through a very large scan has more."""


@dataclass(frozen=True, eq=False)
class Skeleton:
    """`points` (y, x) on the silhouettes, in order of their `flaw`, joined by `links` (pairs of point numbers).

    `cell` is the number of pixels (y, x) from one point to the next, for each flaw.
    """

    points: np.ndarray
    flaw: np.ndarray
    links: np.ndarray
    cell: np.ndarray


def thin(shapes: Silhouettes) -> Skeleton | None:
    """None when the flaws have more than `MOST_CELLS`."""
    cell = np.maximum(shapes.thickness[:, None] / (CELLS_ACROSS * shapes.pitch), 1).astype(np.int64)
    cells = _coarsened(shapes, cell)
    if cells.length.sum() > MOST_CELLS:
        return None
    positions, stride = cells.positions(), cells.stride
    positions = positions[_survivors(_neighbours(positions, stride))]
    row, x = np.divmod(positions, stride)
    flaw = shapes.flaw_in(row)
    points = (np.column_stack([row - shapes.top[flaw], x]) + 0.5) * cell[flaw] - 0.5
    points[:, 0] += shapes.top[flaw]
    return Skeleton(points, flaw, _links(_neighbours(positions, stride)), cell)


def _coarsened(shapes: Silhouettes, cell: np.ndarray) -> Runs:
    """Every cell that holds a pixel of the flaw, so that thin parts of a thick flaw stay connected."""
    runs, flaw = shapes.runs, shapes.flaw_in(shapes.runs.row)
    top, (height, width) = shapes.top[flaw], cell[flaw].T
    row_start = (top + (runs.row - top) // height) * runs.stride
    cells = Runs(row_start + runs.x // width, row_start + (runs.x + runs.length - 1) // width + 1, runs.stride)
    return cells[np.argsort(cells.start, kind="stable")].merged()


def _neighbours(positions: np.ndarray, stride: int) -> np.ndarray:
    """For each direction of the compass, the number of each cell's neighbour, or -1."""
    table = np.empty((len(COMPASS), len(positions)), np.int32)
    padded, directions = np.append(positions, -stride - 2), COMPASS.tolist()
    for dy in (-1, 0, 1):
        index = np.searchsorted(positions, positions + (dy * stride - 1))
        for dx in (-1, 0, 1):
            found = padded[index] == positions + (dy * stride + dx)
            if dy or dx:
                table[directions.index([dy, dx])] = np.where(found, index, -1)
            index += found
    return table


def _removable() -> np.ndarray:
    """For both half-steps of Guo and Hall's thinning (algorithm A1), which of the 256 neighbourhoods lose a cell."""
    ring = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners = ring[::2], ring[1::2]
    next_sides = np.roll(sides, -1, axis=0)
    simple = (~sides & (corners | next_sides)).sum(axis=0) == 1
    occupied = np.minimum((sides | corners).sum(axis=0), (corners | next_sides).sum(axis=0))
    north, north_east, east, south_east, south, south_west, west, north_west = ring
    sheltered = np.array([(south | south_west | ~north_west) & west, (north | north_east | ~south_east) & east])
    return simple & (occupied >= 2) & (occupied <= 3) & ~sheltered


REMOVABLE = _removable()


def _survivors(neighbours: np.ndarray) -> np.ndarray:
    """Peel cells from the outside, looking only at those whose neighbourhood has changed."""
    count = neighbours.shape[1]
    # The extra entry at the end takes what is written for missing neighbours.
    code = np.append(np.packbits(neighbours >= 0, axis=0, bitorder="little")[0], np.uint8(0))
    alive = np.arange(count + 1) < count
    last_seen = np.empty(count + 1, np.int64)
    fresh, tried_once, half_step = np.flatnonzero(code[:-1] != 255), np.empty(0, np.int64), 0
    while len(fresh) or len(tried_once):
        cells = np.concatenate([fresh, tried_once])
        gone = cells[REMOVABLE[half_step][code[cells]] & alive[cells]]
        alive[gone] = False
        around = neighbours[:, gone].astype(np.int64)
        for direction, cells in enumerate(around):
            code[cells] &= np.uint8(255 - (1 << (direction + 4) % 8))
        changed = around[alive[around]]
        last_seen[changed] = order = np.arange(len(changed))
        fresh, tried_once, half_step = changed[last_seen[changed] == order], fresh, 1 - half_step
    return alive[:-1]


def _links(neighbours: np.ndarray) -> np.ndarray:
    """Links between neighbouring cells, less those that would close a loop around nothing."""
    _, _, east, south_east, south, south_west, west, _ = neighbours >= 0
    wanted = {2: east & ~(south & south_east), 3: south_east & ~east & ~south, 4: south, 5: south_west & ~west & ~south}
    return np.concatenate([np.column_stack([np.flatnonzero(has), neighbours[way, has]]) for way, has in wanted.items()])
