"""Change the resolution of part of a scan by whole factors, with the same result whichever part is asked for."""

from collections.abc import Sequence

import numpy as np

from flawlens.blocks import Window
from flawlens.scan import Pixels
from flawlens.units import Spacing, elongations

MOST_ELONGATED = 1.75
"""Crack models are trained on voxels up to this many times as long as wide."""


def subdivisions(spacing: Spacing | None, axes: int) -> tuple[int, ...]:
    """Into how many parts to cut a voxel along each axis, so that they are nearly cubes."""
    return tuple(round(length) if length > MOST_ELONGATED else 1 for length in elongations(spacing, axes).tolist())


def scaled(window: Window, factors: Sequence[int]) -> Window:
    return tuple(slice(side.start * factor, side.stop * factor) for side, factor in zip(window, factors, strict=True))


def reduced(values: np.ndarray, factors: Sequence[int]) -> np.ndarray:
    """The means over cells, as float32. A cell that the far end cuts short repeats its last layer."""
    for axis, factor in enumerate(factors):
        if factor > 1:
            if missing := -values.shape[axis] % factor:
                values = np.pad(values, [(0, missing * (other == axis)) for other in range(values.ndim)], "edge")
            layers = [values[(slice(None),) * axis + (slice(start, None, factor),)] for start in range(factor)]
            values = layers[0].astype(np.float32)
            for layer in layers[1:]:
                values += layer
            values /= factor
    return values.astype(np.float32, copy=False)


def covering(window: Window, factors: Sequence[int], shape: Sequence[int]) -> Window:
    """The part of a coarse array of this `shape` that `enlarged` needs for a `window` of the fine one."""
    return tuple(
        slice(max(side.start // factor - 1, 0), min((side.stop - 1) // factor + 2, length))
        for side, factor, length in zip(window, factors, shape, strict=False)
    )


def enlarged(coarse: Pixels, factors: Sequence[int], window: Window) -> np.ndarray:
    """A `window` of the array that has `factors` times the resolution, by linear interpolation."""
    source = covering(window, factors, coarse.shape)
    values = np.asarray(coarse[source], np.float32)
    # The last axis is the slowest to gather along, so it is done while the array is still small.
    for axis in reversed(range(len(window))):
        places = (np.arange(window[axis].start, window[axis].stop) + 0.5) / factors[axis] - 0.5
        places = places.clip(0, coarse.shape[axis] - 1)
        below = np.floor(places).astype(int) - source[axis].start
        lower = values.take(below, axis)
        if factors[axis] > 1:
            step = values.take(below + 1, axis, mode="clip")
            step -= lower
            step *= (places % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
            lower += step
        values = lower
    return values
