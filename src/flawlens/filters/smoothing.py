"""Gaussian smoothing, plane by plane, so that what follows it finds its input in the cache.

Kernels see every image as a volume, a slice as (y, 1, x), continued beyond its border by its outermost voxels.
Their inner loops run over flat arrays, which lets the compiler vectorise them whatever the length of a row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flawlens.compiling import inlined, kernel
from flawlens.filters.gaussian import gaussian_taps, radius

CHUNK = 1024  # Values summed at a time: they stay in the first-level cache.


class Scale(NamedTuple):
    """A Gaussian: its deviation in voxels along each axis, and its weights from the centre outwards."""

    sigmas: np.ndarray
    along_z: np.ndarray
    along_y: np.ndarray
    along_x: np.ndarray


def voxels_per_unit(spacing: Sequence[float]) -> np.ndarray:
    """For each of three axes. The unit of length is the voxel's shortest side; a slice has no middle axis."""
    counts = (min(spacing) / np.array(spacing, float)).astype(np.float32)
    return counts if len(counts) == 3 else np.insert(counts, 1, 0)


def scale_of(sigma: float, spacing: Sequence[float]) -> Scale:
    sigmas = np.float32(sigma) * voxels_per_unit(spacing)
    return Scale(sigmas, *(gaussian_taps(along)[radius(along) :].astype(np.float32) for along in sigmas.tolist()))


def as_volume(image: np.ndarray) -> np.ndarray:
    return np.require(image if image.ndim == 3 else image[:, None], np.float32, ["C", "W", "A"])


@inlined
def _tap(places: np.ndarray, weights: np.ndarray, tap: int, start: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """Where a pair of taps starts, and its weight: zero past the last. Unsigned indices need no test for negatives."""
    middle = len(weights) - 1
    real = min(tap, middle)
    weight = weights[real] * np.float32(tap <= middle)
    return np.uint64(places[middle - real] + start), np.uint64(places[middle + real] + start), weight


@inlined
def _pair(source: np.ndarray, tap: tuple[np.uint64, np.uint64, np.float32], i: np.uint64) -> np.float32:
    return tap[2] * (source[tap[0] + i] + source[tap[1] + i])


@kernel
def _convolve(source: np.ndarray, places: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """The taps start at `places` in `source`. Several go into each pass, since storing the sum is what takes time."""
    for start in range(0, len(out), CHUNK):
        chunk = out[start : start + CHUNK]
        centre, _, weight = _tap(places, weights, 0, start)
        a, b = _tap(places, weights, 1, start), _tap(places, weights, 2, start)
        for i in range(np.uint64(len(chunk))):
            chunk[i] = weight * source[centre + i] + _pair(source, a, i) + _pair(source, b, i)
        for tap in range(3, len(weights), 3):
            a, b = _tap(places, weights, tap, start), _tap(places, weights, tap + 1, start)
            c = _tap(places, weights, tap + 2, start)
            for i in range(np.uint64(len(chunk))):
                chunk[i] += _pair(source, a, i) + _pair(source, b, i) + _pair(source, c, i)


@kernel
def plane_layout(volume: np.ndarray, scale: Scale) -> tuple[int, int, int]:
    """Of a smoothed plane, which has a margin of one voxel: its length, its row length and its first voxel's place."""
    _, rows, columns = volume.shape
    width = columns + 2 * len(scale.along_x)
    margin = 1 if rows > 1 else 0
    return (rows + 2 * margin) * width, width, margin * width + 1


@kernel
def new_scratch(volume: np.ndarray, scale: Scale) -> np.ndarray:
    length, width, _ = plane_layout(volume, scale)
    return np.zeros((2, length + 2 * len(scale.along_y) * width), np.float32)


@kernel
def smooth_plane(volume: np.ndarray, z: int, scale: Scale, scratch: np.ndarray, out: np.ndarray) -> None:
    depth, rows, columns = volume.shape
    length, width, first = plane_layout(volume, scale)
    reach_z, reach_y, reach_x = len(scale.along_z) - 1, len(scale.along_y) - 1, len(scale.along_x) - 1
    plain, padded = scratch[0], scratch[1]
    places = np.empty(2 * max(reach_z, reach_y, reach_x) + 1, np.int64)

    for tap in range(2 * reach_z + 1):
        places[tap] = min(max(z + tap - reach_z, 0), depth - 1) * rows * columns
    _convolve(volume.reshape(-1), places, scale.along_z, plain[: rows * columns])

    margin = first // width + reach_y
    for y in range(rows + 2 * margin):
        source = min(max(y - margin, 0), rows - 1) * columns
        row, target = np.uint64(source), np.uint64(y * width + reach_x + 1)
        for x in range(np.uint64(columns)):
            padded[target + x] = plain[row + x]
        for x in range(reach_x + 1):
            padded[y * width + x], padded[(y + 1) * width - 1 - x] = plain[source], plain[source + columns - 1]

    for tap in range(2 * reach_y + 1):
        places[tap] = tap * width
    _convolve(padded, places, scale.along_y, plain[:length])
    for tap in range(2 * reach_x + 1):
        places[tap] = tap
    _convolve(plain, places, scale.along_x, out)


@kernel
def copy_rows(plane: np.ndarray, first: int, width: int, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        row = np.uint64(first + y * width)
        for x in range(np.uint64(out.shape[1])):
            out[y, x] = plane[row + x]


@kernel
def smooth(volume: np.ndarray, scale: Scale, out: np.ndarray) -> None:
    length, width, first = plane_layout(volume, scale)
    scratch, plane = new_scratch(volume, scale), np.empty(length, np.float32)
    for z in range(len(volume)):
        smooth_plane(volume, z, scale, scratch, plane)
        copy_rows(plane, first, width, out[z])
