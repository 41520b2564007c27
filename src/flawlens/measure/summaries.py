"""One block of a volume, reduced to a few plain arrays from which the findings of the whole scan follow."""

import math
from collections.abc import Sequence

import numpy as np

from flawlens.blocks import Window
from flawlens.measure.apertures import measure_apertures, surroundings_by_class, voxel_size
from flawlens.measure.pieces import Pieces, Rows, find_pieces
from flawlens.measure.runs import batches, group_starts, ranges
from flawlens.scan import Pixels
from flawlens.units import Spacing

Summary = dict[str, np.ndarray]

PER_PIECE = {
    "class_number": np.maximum,
    "first_voxel": np.minimum,
    "start": np.minimum,
    "stop": np.maximum,
    "evidence": np.add,
    "surface_and_euler": np.add,
    "moments": np.add,
    "central_moments": np.add,
}
"""The arrays of a summary that have a row per piece, and how the rows of one flaw combine."""
LISTS = ("apertures", "cells", "ports")
"""Its arrays whose rows begin with the number of a piece: (piece, aperture, voxels), (piece, cell of the preview,
widest aperture + 1) and (piece, name)."""

PREVIEW_CELLS, PREVIEW_SIDE = 2**23, 640


def preview_cell(grid: Sequence[int]) -> tuple[np.ndarray, tuple[int, ...]]:
    """How many voxels (z, y, x) make a cell of the coarse copy that reports show, and the shape of that copy."""
    cell = np.ceil(np.divide(grid, PREVIEW_SIDE)).astype(np.int64)
    while math.prod(shape := -(-np.array(grid) // cell)) > PREVIEW_CELLS:
        cell[np.lexsort([-shape, cell + (shape == 1) * max(grid)])[0]] += 1
    return cell, tuple(shape.tolist())


def summarise_block(
    mask: Pixels,
    probabilities: Pixels | None,
    core: Window,
    *,
    spacing: Spacing | None,
    min_voxels: Sequence[int] | None = None,
) -> Summary:
    """Summarise the block `core` of `mask` (z, y, x), which is read as far beyond it as the cracks are wide.

    `probabilities` (class - 1, z, y, x) are scaled to 0..255, and `min_voxels` is the smallest flaw of each class
    number. An empty block gives an empty summary.
    """
    if not (pieces := find_pieces(mask, probabilities, core)):
        return {}
    from flawlens.measure import voxel_sums

    rows, count, pitch = pieces.rows, len(pieces), voxel_size(spacing)[0]
    surroundings = surroundings_by_class(mask, pieces, pitch)
    surface_and_euler, (moments, central_moments) = np.zeros((count, 4)), np.zeros((2, count, 10))
    for class_number, around in surroundings.items():
        own = rows[pieces.class_number[rows.piece] == class_number]
        voxel_sums.add_surfaces(around, pitch.prod() / pitch, own.first, own.length, own.piece, surface_and_euler)
    steps, central = measure_apertures(mask, pieces, pitch, surroundings)
    for chosen, sums in ((np.ones_like(central), moments), (central, central_moments)):
        voxel_sums.add_moments(rows.first, rows.length, rows.piece, chosen, sums)

    offset, by_piece = np.cumsum(rows.length) - rows.length, np.argsort(rows.piece, kind="stable")
    small = moments[:, 0] < smallest(pieces.class_number, min_voxels)
    doubtful = rows[small[rows.piece]].within(core)
    return _bounds(pieces, by_piece, mask.shape) | {
        "class_number": pieces.class_number,
        "evidence": np.bincount(rows.piece, pieces.evidence, count),
        "surface_and_euler": surface_and_euler,
        "moments": moments,
        "central_moments": central_moments,
        "apertures": voxel_sums.count_apertures(by_piece, rows.length, offset, rows.piece, steps),
        "cells": _cells(rows, offset, steps, mask.shape),
        "ports": pieces.ports,
        "small_runs": np.column_stack([doubtful.piece, doubtful.length, doubtful.first]).astype(np.int32),
    }


def smallest(class_numbers: np.ndarray, min_voxels: Sequence[int] | None) -> np.ndarray:
    return np.ones(len(class_numbers), int) if min_voxels is None else np.maximum(min_voxels, 1)[class_numbers]


def erase_specks(block: np.ndarray, summary: Summary, speck_ports: np.ndarray) -> None:
    """Clear the flaws that the merge dropped from `block`, the mask at the core that gave `summary`, in place."""
    if summary:
        piece, name = summary["ports"].T
        found = np.searchsorted(speck_ports, name, side="right") > np.searchsorted(speck_ports, name)
        runs = summary["small_runs"][~np.isin(summary["small_runs"][:, 0], piece[~found])]
        run, step = ranges(runs[:, 1])
        block[runs[run, 2], runs[run, 3], runs[run, 4] + step] = 0


def _bounds(pieces: Pieces, by_piece: np.ndarray, grid: tuple[int, ...]) -> Summary:
    rows = pieces.rows[by_piece]
    first = group_starts(rows.piece)
    start, stop = np.full((len(pieces), 3), grid, np.int32), np.zeros((len(pieces), 3), np.int32)
    ends = rows.first + np.column_stack([np.ones((len(rows.length), 2), int), rows.length])
    start[rows.piece[first]] = np.minimum.reduceat(rows.first, first)
    stop[rows.piece[first]] = np.maximum.reduceat(ends, first)
    return {"first_voxel": pieces.first_voxels(grid), "start": start, "stop": stop}


def _cells(rows: Rows, offset: np.ndarray, steps: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    cell, shape = preview_cell(grid)
    first_cell, x = rows.first // cell, rows.first[:, 2]
    cells_crossed = (x + rows.length - 1) // cell[2] - first_cell[:, 2] + 1
    found = [np.empty((0, 3), np.int32)]
    for batch in batches(cells_crossed, 2**18):
        row, step = ranges(cells_crossed[batch])
        row += batch.start
        begins = offset[row] + np.maximum((first_cell[row, 2] + step) * cell[2] - x[row], 0)
        widest = np.maximum.reduceat(steps[: offset[row[-1]] + rows.length[row[-1]]], begins)
        number = np.ravel_multi_index(tuple(first_cell[batch].T), shape)[row - batch.start] + step
        ranked = np.sort((rows.piece[row] * PREVIEW_CELLS + number) << 16 | widest)
        ranked = ranked[np.diff(ranked >> 16, append=-1) != 0]
        found.append(np.column_stack([*np.divmod(ranked >> 16, PREVIEW_CELLS), (ranked & 0xFFFF) + 1]).astype(np.int32))
    return np.concatenate(found)
