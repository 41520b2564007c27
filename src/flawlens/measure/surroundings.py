"""The mask around some flaw voxels, at one bit a voxel, since a wide crack needs hundreds of voxels on every side."""

from typing import NamedTuple

import numpy as np

from flawlens.blocks import blocks
from flawlens.measure.pieces import Rows
from flawlens.scan import Pixels

BORDER = 3
"""Empty layers outside the scan, so that a kernel can look this far without checking where it is."""
READ_VOXELS = 2**25


class Surroundings(NamedTuple):
    """Bit x of `bits[z, y]` is voxel `origin` + (z, y, x) of the scan. Counted from `origin`, the voxels from `low` to
    `high` were read, and the scan reaches from `scan_low` to `scan_high`."""

    bits: np.ndarray
    origin: tuple[int, ...]
    low: tuple[int, ...]
    high: tuple[int, ...]
    scan_low: tuple[int, ...]
    scan_high: tuple[int, ...]


def read_surroundings(mask: Pixels, class_number: int, rows: Rows, halo: np.ndarray) -> Surroundings:
    """The voxels of one class in the box of `rows`, and `halo` voxels (z, y, x) beyond it."""
    box_stop = np.append(rows.first[:, :2].max(axis=0) + 1, (rows.first[:, 2] + rows.length).max())
    start, stop = np.maximum(rows.first.min(axis=0) - halo, 0), np.minimum(box_stop + halo, mask.shape)
    origin, (depth, height, width) = start - BORDER, (stop - start).tolist()
    bits = np.zeros((depth + 2 * BORDER, height + 2 * BORDER, (width + 2 * BORDER) // 8 + 2), np.uint8)
    side = max(1, int((READ_VOXELS / width) ** 0.5))
    for block in blocks((depth, height, width), (side, side, width)):
        window = tuple(slice(cut.start + at, cut.stop + at) for cut, at in zip(block.core, start.tolist(), strict=True))
        part = np.asarray(mask[window])
        marked = np.zeros((*part.shape[:2], 8 * bits.shape[2]), bool)
        np.equal(part, class_number, out=marked[..., BORDER : BORDER + width])
        packed = np.packbits(marked, bitorder="little").reshape(*part.shape[:2], -1)
        bits[BORDER:-BORDER, BORDER:-BORDER][block.core[:2]] = packed
    corners = origin, start - origin, stop - origin, -origin, mask.shape - origin
    return Surroundings(bits, *(tuple(corner.tolist()) for corner in corners))
