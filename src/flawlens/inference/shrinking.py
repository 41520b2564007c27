"""Shrink an image that is too large to hold, by the mean over the area that each new pixel covers."""

import math
from collections.abc import Sequence

import numpy as np

from flawlens.blocks import Block
from flawlens.inference.engine import Engine
from flawlens.inference.sources import fill_picture
from flawlens.scan import Pixels, Scan


def shrunk(scan: Scan, grid: Sequence[int], size: Sequence[int], engine: Engine) -> Pixels:
    """The part `grid` of the scan at `size`, as float32."""

    def means(block: Block) -> np.ndarray:
        borders = [
            np.arange(side.start, side.stop + 1) * n / m for side, n, m in zip(block.core, grid, size, strict=True)
        ]
        values = np.asarray(scan.pixels[tuple(slice(int(at[0]), math.ceil(at[-1])) for at in borders)])
        for at in borders:
            values = _means_between(values, at - int(at[0])).swapaxes(0, 1)
        return values

    bytes_per_pixel = (scan.dtype.itemsize + 32) * scan.channels * math.prod(grid) / math.prod(size)
    layout = engine.layout("shrinking", size, 1, 1, bytes_per_pixel)
    return fill_picture(engine, "shrinking", means, layout, np.float32, scan.channels)


def _means_between(values: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """Along the first axis. Borders may lie within a row."""
    rows = np.minimum(borders.astype(int), len(values) - 1)
    column = (slice(None), *[None] * (values.ndim - 1))
    sums = values.cumsum(0, dtype=np.float64)[rows] - values[rows] * (rows + 1 - borders)[column]
    return np.diff(sums, axis=0) / np.diff(borders)[column]
