"""Which pores lead through a volume (z, y, x), and how far round the way is. Voxels connect through their faces."""

import math

import numpy as np
from scipy import ndimage

from flawlens.compiling import inlined, kernel


def connected_voxels(pores: np.ndarray) -> tuple[list[int], int]:
    """Per axis the pore voxels that are joined to both of its faces, and then those that are joined to no face."""
    labels, count = ndimage.label(pores)
    sizes, touches = np.zeros(count + 1, int), np.zeros((3, 2, count + 1), bool)
    for plane in labels:
        np.add.at(sizes, plane.ravel(), 1)
    sizes[0] = 0
    for axis in range(3):
        for end, face in zip(touches[axis], (0, -1), strict=True):
            end[labels.take(face, axis)] = True
    return [int(sizes[ends.all(0)].sum()) for ends in touches], int(sizes[~touches.any((0, 1))].sum())


def tortuosity(pores: np.ndarray, pitch: np.ndarray, axis: int) -> float:
    """The mean length of the shortest way from the first face to the pore voxels of the last, over the straight one."""
    # A rim of solid spares the kernel every check of the border.
    lengths = np.full(np.add(pores.shape, 2), -1, np.float32)
    inside = lengths[1:-1, 1:-1, 1:-1]
    np.copyto(inside, np.inf, where=pores)
    first, last = (np.moveaxis(inside, axis, 0)[face] for face in (0, -1))
    first[first > 0] = 0
    strides = np.array(lengths.strides) // lengths.itemsize
    _march(lengths.ravel(), (np.insert(np.argwhere(first == 0), axis, 0, 1) + 1) @ strides, strides, pitch)
    reached = last[(last > 0) & np.isfinite(last)]
    return float(reached.mean(dtype=float) / ((pores.shape[axis] - 1) * pitch[axis])) if reached.size else math.nan


@kernel
def _march(lengths: np.ndarray, front: np.ndarray, strides: np.ndarray, pitch: np.ndarray) -> None:
    """Fast marching, whose ways run at any angle. Solid is negative, and pores not yet reached are infinite.

    Voxels within half a step of the nearest cannot shorten each other's ways, so they are settled together.
    """
    weights, reached = 1 / pitch**2, 0.0
    steps, spans = np.concatenate((strides, -strides)), np.concatenate((pitch, pitch))
    count, later = len(front), front[:0].copy()
    while count:
        if len(later) < 7 * count:
            later = np.empty(9 * count, np.int64)
        reached, kept = reached + 0.5, 0
        for place in front[:count]:
            if lengths[place] > reached:
                later[kept], kept = place, kept + 1
                continue
            for side in range(6):
                beside = place + steps[side]
                if lengths[beside] > reached:
                    if lengths[beside] == math.inf:
                        later[kept], kept = beside, kept + 1
                    shortest = min(lengths[beside], _arrival(lengths, beside, strides, weights, reached))
                    # Without the diagonals, a way would go round each voxel step of a wall.
                    for turn in (side + 1) % 6, (side + 2) % 6, (side + 4) % 6, (side + 5) % 6:
                        if 0 <= lengths[place + steps[turn]] <= reached:
                            diagonal = math.sqrt(spans[side] ** 2 + spans[turn] ** 2)
                            shortest = min(shortest, lengths[place + steps[turn]] + diagonal)
                    lengths[beside] = shortest
        front, later, count = later, front, kept


@inlined
def _arrival(lengths: np.ndarray, place: int, strides: np.ndarray, weights: np.ndarray, reached: float) -> float:
    """The length at which the slope from the settled neighbours is 1."""
    total = linear = square = 0.0
    for axis in range(3):
        one, other = lengths[place - strides[axis]], lengths[place + strides[axis]]
        nearest = (one if other < 0 or 0 <= one < other else other) - reached
        if -reached <= nearest <= 0:
            total += weights[axis]
            linear += weights[axis] * nearest
            square += weights[axis] * nearest**2
    return reached + (linear + math.sqrt(max(linear**2 - total * (square - 1), 0))) / total
