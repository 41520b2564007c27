"""The size of pores as their local thickness: the diameter of the largest ball within them that covers a point."""

import math

import numpy as np
from numba.typed import List

from flawlens.compiling import inlined, kernel

SAMPLED_VOXELS = 100_000


def pore_diameters(pores: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """In the finest voxel side, at a sample of the pore voxels of a volume (z, y, x) with both pores and solid."""
    room = squared_distances(pores, pitch)
    levels = [room]
    while max(levels[-1].shape) > 1:
        levels.append(_halved(levels[-1]))
    return 2 * np.sqrt(_largest_balls(List(levels), pitch, _sample(pores)))


def squared_distances(pores: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """To the nearest solid voxel. SciPy's transform takes ten times the memory."""
    room = np.where(pores, np.float32("inf"), np.float32(0))
    for order in (0, 1, 2), (0, 2, 1), (1, 2, 0):
        _spread(room.transpose(order), pitch[order[2]])
    return room


def _sample(pores: np.ndarray) -> np.ndarray:
    """All pore voxels, or a random one from each of equally long stretches of them, as rows (z, y, x)."""
    ends = np.cumsum([np.count_nonzero(plane) for plane in pores])
    count = min(SAMPLED_VOXELS, int(ends[-1]))
    ranks = ((np.arange(count) + np.random.default_rng(0).random(count)) * (ends[-1] / count)).astype(int)
    parts = np.split(ranks, np.searchsorted(ranks, ends[:-1]))
    places = [z * pores[z].size + np.flatnonzero(pores[z])[part - ends[z]] for z, part in enumerate(parts)]
    return np.column_stack(np.unravel_index(np.concatenate(places), pores.shape))


@kernel
def _spread(lines: np.ndarray, step: float) -> None:
    """Along the last axis, each value becomes the least of all values plus their squared distance from it.

    That is the lower envelope of one parabola per voxel (Felzenszwalb and Huttenlocher).
    """
    length = lines.shape[2]
    places, heights, starts = np.empty(length), np.empty(length), np.empty(length)
    for i in range(lines.shape[0]):
        for j in range(lines.shape[1]):
            count = 0
            for k in range(length):
                place, height, start = k * step, lines[i, j, k], -math.inf
                if height == math.inf:
                    continue
                while count:
                    before = places[count - 1]
                    start = ((height - heights[count - 1]) / (place - before) + place + before) / 2
                    if start > starts[count - 1]:
                        break
                    count -= 1
                places[count], heights[count], starts[count] = place, height, start
                count += 1
            lowest = 0
            for k in range(length if count else 0):
                while lowest + 1 < count and starts[lowest + 1] < k * step:
                    lowest += 1
                lines[i, j, k] = heights[lowest] + (k * step - places[lowest]) ** 2


@kernel
def _halved(values: np.ndarray) -> np.ndarray:
    depth, height, width = values.shape
    largest = np.zeros(((depth + 1) // 2, (height + 1) // 2, (width + 1) // 2), np.float32)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                largest[z // 2, y // 2, x // 2] = max(largest[z // 2, y // 2, x // 2], values[z, y, x])
    return largest


@kernel
def _largest_balls(levels: List, pitch: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Squared radii. Each level holds the largest squared radius of any ball centred in its cells.

    A cell is searched only if that ball is larger than the best so far, and could reach the point.
    """
    found, waiting = np.empty(len(points), np.float32), np.empty((8 * len(levels), 4), np.int64)
    for index, point in enumerate(points):
        best, count = levels[0][point[0], point[1], point[2]], 1
        waiting[0] = len(levels) - 1, 0, 0, 0
        while count:
            count -= 1
            level, top, row, column = waiting[count]
            if not level:
                best = max(best, levels[0][top, row, column])
                continue
            level, finer = level - 1, levels[level - 1]
            for z in range(2 * top, min(2 * top + 2, finer.shape[0])):
                along_z = _gap(point[0], z, level, pitch[0])
                for y in range(2 * row, min(2 * row + 2, finer.shape[1])):
                    along_y = along_z + _gap(point[1], y, level, pitch[1])
                    for x in range(2 * column, min(2 * column + 2, finer.shape[2])):
                        if finer[z, y, x] > max(best, np.float32(along_y + _gap(point[2], x, level, pitch[2]))):
                            waiting[count] = level, z, y, x
                            count += 1
        found[index] = best
    return found


@inlined
def _gap(voxel: int, cell: int, level: int, step: float) -> float:
    """The squared distance along one axis from a voxel to the nearest voxel of a cell."""
    return (max((cell << level) - voxel, voxel + 1 - (cell + 1 << level), 0) * step) ** 2
