"""Bring pixels into the one layout: (z,) y, x, channels last, no alpha, native numbers."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from flawlens.formats.guards import FileProblem, check_size
from flawlens.formats.lazy import LazyPixels, derived, native, unloading
from flawlens.formats.scale import Scale
from flawlens.formats.stored import Stored
from flawlens.scan import Pixels

MOST_PIXELS_AT_ONCE = 2**26


def from_array(array: Pixels, source: Path | str, *, stack: bool = False) -> Stored:
    """Pixels that do not name their axes. A last axis of up to four is channels, unless `stack` says otherwise."""
    shape = array.shape
    has_channels = len(shape) == 4 or (len(shape) == 3 and not stack and shape[-1] <= 4)
    if len(shape) not in (2, 3, 4) or (has_channels and shape[-1] > 4):
        raise FileProblem(f"has the shape {shape}. Give it the axes (z,) y, x, followed by up to four channels.")
    if len(shape) == 3 and shape[0] == 3 and not has_channels and not stack:
        raise FileProblem(
            f"has the shape {shape}, which could be three colours or three slices. "
            "Move colours to the last axis, or give --stack (stack=True) for slices."
        )
    check_size(shape[:-1] if has_channels else shape)
    if has_channels:
        return from_samples(as_numbers(array, source), source, Scale())
    if len(shape) == 3 and shape[0] == 1 and not stack:
        array = array[0]
    return Stored(as_numbers(array, source))


def from_samples(samples: Pixels, source: Path | str, stated: Scale) -> Stored:
    """From (z,) y, x, sample, where the file does not say what the samples are: three or four are RGB(A)."""
    count = samples.shape[-1]
    if is_read_at_once(samples.shape[:-1]) and count in (3, 4):
        return Stored(*plain_colours(samples[...]), stated)
    channels = 3 if count == 4 else count
    keep = 0 if channels == 1 else slice(channels)
    return Stored(each_window(samples, source, lambda values: values[..., keep]), channels, stated)


def each_window(samples: Pixels, source: Path | str, convert: Callable[[np.ndarray], np.ndarray]) -> Pixels:
    """Apply a pixelwise function to (z,) y, x, sample: to an ordinary image now, otherwise as it is sliced."""
    grid = samples.shape[:-1]
    if is_read_at_once(grid):
        return convert(samples[...])
    axes, samples = len(grid), unloading(samples, source)
    trial = convert(np.zeros((1,) * axes + samples.shape[-1:], samples.dtype))
    shape, whole = (*grid, *trial.shape[axes:]), (slice(None),) * axes
    return derived(samples, source, shape, trial.dtype, lambda at: convert(samples[at[:axes]])[whole + at[axes:]])


def is_read_at_once(grid: Sequence[int]) -> bool:
    """Volumes and very large images stay on disk, where their format allows it."""
    return len(grid) == 2 and math.prod(grid) <= MOST_PIXELS_AT_ONCE


def inverted(values: np.ndarray, bits: int) -> np.ndarray:
    """Black for white, within the range that `bits` span."""
    if values.dtype.kind == "f":
        return -values
    return ~values if values.dtype.kind == "i" else values.dtype.type(2**bits - 1) - values


def as_numbers(array: Pixels, source: Path | str) -> Pixels:
    """In a type that image libraries compute with. An image is loaded; a volume is converted as it is sliced."""
    if array.dtype.kind not in "buif":
        raise FileProblem(f"holds values of type {array.dtype}, which are not pixels. Save integers or floats.")
    is_bool = array.dtype.kind == "b"
    dtype = np.dtype(np.uint8 if is_bool else np.float32 if array.dtype.char == "e" else native(array.dtype))

    def convert(values: np.ndarray) -> np.ndarray:
        return np.asarray(values * np.uint8(255) if is_bool else values, dtype)

    if is_read_at_once(array.shape):
        return convert(array[...])
    array = unloading(array, source)
    if isinstance(array, np.ndarray | LazyPixels) and dtype == array.dtype:
        return array
    return derived(array, source, array.shape, dtype, lambda window: convert(array[window]))


def plain_colours(picture: np.ndarray) -> tuple[np.ndarray, int]:
    """Pixels and channel count of a grey or RGB picture, without alpha and with grey stored once."""
    if picture.ndim == 2:
        return picture, 1
    if picture.shape[-1] < 3 or is_grey(picture):
        return np.ascontiguousarray(picture[..., 0]), 1
    return picture[..., :3], 3


def is_grey(rgb: np.ndarray) -> bool:
    # A band at a time: a colour picture is recognised in its first rows, and a huge one needs no huge temporary.
    rows = max(1, 2**16 // rgb.shape[1])
    for start in range(0, len(rgb), rows):
        values = rgb[start : start + rows, :, :3].ravel()
        # Comparing neighbours in memory is several times faster than comparing strided channels.
        differs = values[1:] != values[:-1]
        differs[2::3] = False
        if differs.any():
            return False
    return True


def split_alpha(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB values, and where they are not wholly transparent (None for everywhere)."""
    if picture.ndim == 2 or picture.shape[-1] not in (2, 4):
        return picture, None
    opaque = picture[..., -1] != 0
    return picture[..., 0] if picture.shape[-1] == 2 else picture[..., :3], None if opaque.all() else opaque


def upright(picture: np.ndarray, orientation: int) -> np.ndarray:
    """Turn (y, x, ...) as a viewer would for an EXIF orientation code."""
    if orientation not in range(2, 9):
        return picture
    picture = np.asarray(picture)
    if swaps_axes(orientation):
        picture = picture.swapaxes(0, 1)
    flip_y, flip_x = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return np.ascontiguousarray(picture[:: -1 if flip_y else 1, :: -1 if flip_x else 1])


def swaps_axes(orientation: int) -> bool:
    return orientation in (5, 6, 7, 8)


def orientation_notes(orientation: int) -> tuple[str, ...]:
    return (f"Turned upright as its orientation tag ({orientation}) asks.",) if orientation in range(2, 9) else ()
