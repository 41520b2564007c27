"""Random pieces of a user's scans."""

from typing import Any

import numpy as np

from flawlens.blocks import Window, window_shape
from flawlens.scan import Scan


def somewhere_in(window: Window, sides: Any, rng: np.random.Generator) -> Window:
    """A random part of `window`, with `sides` (one for all axes, or one each) where it is that large."""
    sides = np.minimum(sides, window_shape(window))
    starts = [int(rng.integers(own.start, own.stop - side + 1)) for own, side in zip(window, sides, strict=True)]
    return tuple(slice(start, start + int(side)) for start, side in zip(starts, sides, strict=True))


def usable_grid(scan: Scan) -> tuple[int, ...]:
    """Without an instrument's caption."""
    *slices, rows, columns = scan.grid
    return (*slices, rows - scan.databar_rows, columns)


def piece_of(scan: Scan, shape: tuple[int, ...], rng: np.random.Generator) -> Window:
    """The piece of a volume that has the shape of an image is part of one slice."""
    grid = usable_grid(scan)
    return somewhere_in(tuple(slice(0, length) for length in grid), (1, *shape)[-len(grid) :], rng)


def read_piece(scan: Scan, window: Window, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(scan.pixels[window]).reshape(shape + scan.shape[len(window) :])
