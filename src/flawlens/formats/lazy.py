"""Volumes that stay on disk until they are sliced."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.blocks import Window
from flawlens.formats.guards import blaming, check_complete
from flawlens.scan import Pixels


@dataclass(frozen=True, eq=False)
class LazyPixels:
    """Indexes like an array. `read_window` only has to serve one plain, non-empty slice per axis."""

    source: Path | str
    shape: tuple[int, ...]
    dtype: np.dtype
    read_window: Callable[[Window], np.ndarray]

    def __getitem__(self, index: Any, /) -> Any:
        window, within = self._split(index if isinstance(index, tuple) else (index,))
        shape = [part.stop - part.start for part in window]
        if 0 in shape:
            return np.empty(shape, self.dtype)[within]
        with blaming(self.source):
            pixels = np.asarray(self.read_window(window), self.dtype)
        return pixels[within]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[...], dtype=dtype, copy=copy)

    def _split(self, index: tuple) -> tuple[Window, tuple]:
        """The smallest window that holds `index`, and the index within that window."""
        if not all(part is ... or isinstance(part, slice | int | np.integer) for part in index):
            return tuple(slice(0, length) for length in self.shape), index
        at = index.index(...) if ... in index else len(index)
        given = [part for part in index if part is not ...]
        given[at:at] = [slice(None)] * (len(self.shape) - len(given))
        window, within = [], list[slice | int]()
        for part, length in zip(given, self.shape, strict=True):
            chosen = range(length)[part]
            if isinstance(chosen, range):
                first, last = sorted((chosen[0], chosen[-1])) if chosen else (0, -1)
                within.append(slice(None, None, chosen.step))
            else:
                first = last = chosen
                within.append(0)
            window.append(slice(first, last + 1))
        return tuple(window), tuple(within)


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

    return LazyPixels(source, tuple(shape), dtype, read_window)


def at_once(source: Path, shape: Sequence[int], dtype: np.dtype, decode: Callable[[], np.ndarray]) -> Pixels:
    """A volume that is decoded whole when it is first sliced, and then kept."""
    decoded = cache(decode)
    return LazyPixels(source, tuple(shape), native(dtype), lambda window: decoded()[window])


def mapped(path: Path, shape: Sequence[int], dtype: np.dtype, offset: int = 0) -> np.ndarray:
    """Uncompressed pixels, mapped into memory read-only."""
    check_complete(path, offset + math.prod(shape) * dtype.itemsize)
    return np.asarray(np.memmap(path, dtype, "r", offset, tuple(shape)))


def native(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype).newbyteorder("=")
