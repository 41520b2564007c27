"""Volumes that stay on disk until they are sliced."""

import math
import mmap
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.blocks import Window, blocks, window_shape
from flawlens.formats.guards import blaming, check_complete
from flawlens.scan import Pixels

PIECE_BYTES = 2**24
"""How much is read at a time where a whole window would be wasteful."""
LARGE_MAP_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class LazyPixels:
    """Indexes like an array. `read_window` only has to serve one plain, non-empty slice per axis.

    `in_planes` says that a window costs as much as its whole slices (or rows), since those are compressed as one.
    `decoded_bytes` is the memory that the first read takes, where the file can only be decoded whole.
    """

    source: Path | str
    shape: tuple[int, ...]
    dtype: np.dtype
    read_window: Callable[[Window], np.ndarray]
    in_planes: bool = False
    decoded_bytes: int = 0

    def __getitem__(self, index: Any, /) -> Any:
        return read_index(index, self.shape, self.dtype, self._read)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[...], dtype=dtype, copy=copy)

    def _read(self, window: Window) -> np.ndarray:
        with blaming(self.source):
            return np.asarray(self.read_window(window), self.dtype)


def derived(
    base: Pixels, source: Path | str, shape: Sequence[int], dtype: np.dtype, read_window: Callable[[Window], np.ndarray]
) -> LazyPixels:
    """Pixels that are computed from `base`, and so cost what it costs."""
    costs = (base.in_planes, base.decoded_bytes) if isinstance(base, LazyPixels) else (False, 0)
    return LazyPixels(source, tuple(shape), dtype, read_window, *costs)


def read_index(index: Any, shape: Sequence[int], dtype: np.dtype, read_window: Callable[[Window], np.ndarray]) -> Any:
    """Serve any NumPy index from plain windows. One with steps never holds all that it steps over."""
    index = index if isinstance(index, tuple) else (index,)
    if not all(part is ... or isinstance(part, slice | int | np.integer) for part in index):
        return read_window(tuple(slice(0, length) for length in shape))[index]
    at = index.index(...) if ... in index else len(index)
    given = [part for part in index if part is not ...]
    given[at:at] = [slice(None)] * (len(shape) - len(given))
    chosen = [range(length)[part] for part, length in zip(given, shape, strict=True)]
    ranges = [part if isinstance(part, range) else range(part, part + 1) for part in chosen]
    values = _read_ranges(ranges, dtype, read_window) if all(ranges) else np.empty([*map(len, ranges)], dtype)
    return values[tuple(slice(None) if isinstance(part, range) else 0 for part in chosen)]


def _read_ranges(ranges: list[range], dtype: np.dtype, read_window: Callable[[Window], np.ndarray]) -> np.ndarray:
    window = tuple(slice(min(part[0], part[-1]), max(part[0], part[-1]) + 1) for part in ranges)
    spanned, wanted = math.prod(window_shape(window)), math.prod(map(len, ranges))
    if spanned == wanted or spanned * dtype.itemsize <= PIECE_BYTES:
        values = read_window(window)[tuple(slice(None, None, part.step) for part in ranges)]
        return values if spanned == wanted else values.copy()
    axis = next(axis for axis, part in enumerate(ranges) if len(part) > 1)
    middle = len(ranges[axis]) // 2
    halves = [[*ranges[:axis], half, *ranges[axis + 1 :]] for half in (ranges[axis][:middle], ranges[axis][middle:])]
    return np.concatenate([_read_ranges(half, dtype, read_window) for half in halves], axis)


def by_slice(
    source: Path,
    shape: Sequence[int],
    dtype: np.dtype,
    read_slice: Callable[[int], np.ndarray],
    read_whole: Callable[[], np.ndarray] | None = None,
) -> Pixels:
    """A volume whose slices are decoded one by one, unless all of it is wanted and `read_whole` is quicker."""

    def read_window(window: Window) -> np.ndarray:
        if read_whole and window == tuple(slice(0, length) for length in shape):
            return read_whole()
        pixels = np.empty([part.stop - part.start for part in window], dtype)
        for offset, plane in enumerate(pixels):
            plane[...] = read_slice(window[0].start + offset)[window[1:]]
        return pixels

    return LazyPixels(source, tuple(shape), dtype, read_window, in_planes=True)


def at_once(source: Path, shape: Sequence[int], dtype: np.dtype, decode: Callable[[], np.ndarray]) -> Pixels:
    """A volume that is decoded whole when it is first sliced, and then kept."""
    decoded, decoding = cache(decode), threading.Lock()

    def read_window(window: Window) -> np.ndarray:
        with decoding:
            return decoded()[window]

    # Decoders hold a second copy while they work.
    return LazyPixels(source, tuple(shape), native(dtype), read_window, False, 2 * math.prod(shape) * dtype.itemsize)


def mapped(path: Path, shape: Sequence[int], dtype: np.dtype, offset: int = 0) -> np.ndarray:
    """Uncompressed pixels, mapped into memory read-only."""
    check_complete(path, offset + math.prod(shape) * dtype.itemsize)
    return np.asarray(np.memmap(path, dtype, "r", offset, tuple(shape)))


def unloading(array: Pixels, source: Path | str) -> Pixels:
    """The pages of a mapped file count towards the process until it lets go of them, so a large one is read in pieces.

    Any other array is given back as it is.
    """
    owner: Any = array
    while isinstance(owner, np.ndarray) and isinstance(owner.base, np.ndarray):
        owner = owner.base
    is_mapped = isinstance(owner, np.memmap) and owner.mode == "r" and hasattr(mmap, "MADV_DONTNEED")
    if not (is_mapped and isinstance(array, np.ndarray) and array.nbytes > LARGE_MAP_BYTES):
        return array
    sizes = [max(1, PIECE_BYTES // max(abs(stride), 1)) for stride in array.strides]

    def read_window(window: Window) -> np.ndarray:
        values = np.empty(window_shape(window), native(array.dtype))
        for piece in blocks(values.shape, sizes):
            values[piece.core] = array[window][piece.core]
            owner.base.madvise(mmap.MADV_DONTNEED)
        return values

    return LazyPixels(source, array.shape, native(array.dtype), read_window)


def native(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype).newbyteorder("=")
