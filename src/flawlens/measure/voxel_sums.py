"""What adds up over the voxels of a flaw: surface, Euler number and moments. All terms are whole numbers, so the sums
are the same in any order."""

import math
from itertools import product

import numpy as np

from flawlens.compiling import inlined, kernel
from flawlens.measure.surroundings import Surroundings

AREA_STEPS = 4096
SET_BITS = np.array([number.bit_count() for number in range(128)])


def _euler_terms() -> np.ndarray:
    """What a cube adds to corners - edges + faces - cubes, for each choice of its 13 earlier neighbours."""
    steps = list(product((-1, 0, 1), repeat=3))
    codes, terms = np.arange(2**13), np.zeros(2**13, np.int8)
    for cell in steps:
        sharing = sum(
            1 << bit for bit, step in enumerate(steps[:13]) if np.all((np.equal(step, 0)) | np.equal(step, cell))
        )
        terms += (-1) ** cell.count(0) * (codes & sharing == 0)
    return terms


EULER_TERMS = _euler_terms()


@inlined
def _seven(bits: np.ndarray, z: int, y: int, x: int) -> np.int64:
    """The voxels from x - 3 to x + 3, as bits."""
    byte = (x - 3) >> 3
    return (np.int64(bits[z, y, byte]) | np.int64(bits[z, y, byte + 1]) << 8) >> ((x - 3) & 7) & 127


@inlined
def _surface(around: Surroundings, face: np.ndarray, z: int, y: int, x: int, empty: np.ndarray) -> tuple:
    """A voxel's open faces per axis, times their cosine with the surface, which takes the steps out of a slope.

    The cosines come from the numbers of open faces per axis within two voxels. The scan's border is no surface.
    """
    bits, low, high = around.bits, around.scan_low, around.scan_high
    inside = 127 >> max(0, x + 4 - high[2]) & 127 << max(0, low[2] - x + 3)
    for i in range(7):
        for j in range(7):
            seen = (z + i - 3 >= low[0]) & (z + i - 3 < high[0]) & (y + j - 3 >= low[1]) & (y + j - 3 < high[1])
            empty[i, j] = ~_seven(bits, z + i - 3, y + j - 3, x) & inside * seen
    along_z = along_y = along_x = 0
    for i in range(1, 6):
        for j in range(1, 6):
            flaw = _seven(bits, z + i - 3, y + j - 3, x) & 0b0111110
            if flaw:
                along_z += SET_BITS[flaw & empty[i - 1, j]] + SET_BITS[flaw & empty[i + 1, j]]
                along_y += SET_BITS[flaw & empty[i, j - 1]] + SET_BITS[flaw & empty[i, j + 1]]
                along_x += SET_BITS[flaw & empty[i, j] << 1] + SET_BITS[flaw & empty[i, j] >> 1]
    whole = max(math.sqrt((along_z * face[0]) ** 2 + (along_y * face[1]) ** 2 + (along_x * face[2]) ** 2), 1)
    return (
        along_z * face[0] ** 2 / whole * ((empty[2, 3] >> 3 & 1) + (empty[4, 3] >> 3 & 1)),
        along_y * face[1] ** 2 / whole * ((empty[3, 2] >> 3 & 1) + (empty[3, 4] >> 3 & 1)),
        along_x * face[2] ** 2 / whole * SET_BITS[empty[3, 3] & 0b0010100],
    )


@kernel
def add_surfaces(
    around: Surroundings, face: np.ndarray, first: np.ndarray, length: np.ndarray, piece: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums[piece]` the surface that faces along z, y and x, and the Euler number.

    The surface is in `AREA_STEPS` per unit of `face`, the area of a voxel's face across each axis.
    """
    bits, origin, empty = around.bits, around.origin, np.empty((7, 7), np.int64)
    for row in range(len(first)):
        z, y, start = first[row, 0] - origin[0], first[row, 1] - origin[1], first[row, 2] - origin[2]
        for x in range(start, start + length[row]):
            earlier = np.int64(0)
            for line in range(5):
                earlier |= (_seven(bits, z + line // 3 - 1, y + line % 3 - 1, x) >> 2 & 7) << 3 * line
            sums[piece[row], 3] += EULER_TERMS[earlier & 8191]
            six = 1 << 4 | 1 << 10 | 1 << 12 | 1 << 14
            if earlier & six != six or not _seven(bits, z + 1, y, x) & _seven(bits, z, y + 1, x) & 8:
                for axis, area in enumerate(_surface(around, face, z, y, x, empty)):
                    sums[piece[row], axis] += np.rint(AREA_STEPS * area)


@kernel
def add_moments(first: np.ndarray, length: np.ndarray, piece: np.ndarray, chosen: np.ndarray, sums: np.ndarray) -> None:
    """Add to `sums[piece]` the terms 1, z, y, x, zz, zy, zx, yy, yx and xx of the `chosen` voxels of all rows."""
    voxel = 0
    for row in range(len(first)):
        z, y, count, xs, squares = first[row, 0], first[row, 1], 0, 0, 0
        for x in range(first[row, 2], first[row, 2] + length[row]):
            if chosen[voxel]:
                count, xs, squares = count + 1, xs + x, squares + x * x
            voxel += 1
        terms = count, count * z, count * y, xs, count * z * z, count * z * y, z * xs, count * y * y, y * xs, squares
        for index in range(10):
            sums[piece[row], index] += terms[index]


@kernel
def count_apertures(
    order: np.ndarray, length: np.ndarray, offset: np.ndarray, piece: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Rows (piece, aperture, voxels) for each aperture above 0 that a piece has. `order` sorts the rows by piece."""
    counts, seen, distinct = np.zeros(2**16, np.int64), np.empty(2**16, np.int64), 0
    table, entries = np.empty((64, 3), np.int64), 0
    for index, row in enumerate(order):
        for step in steps[offset[row] : offset[row] + length[row]]:
            if step and not counts[step]:
                seen[distinct], distinct = step, distinct + 1
            counts[step] += 1
        if index + 1 == len(order) or piece[order[index + 1]] != piece[row]:
            for step in seen[:distinct]:
                if entries == len(table):
                    table = np.concatenate((table, table))
                table[entries, 0], table[entries, 1], table[entries, 2] = piece[row], step, counts[step]
                counts[step], entries = 0, entries + 1
            distinct = 0
    return table[:entries]
