"""A very large TIFF image, decoded strip by strip or tile by tile as it is sliced."""

import math
from itertools import product
from pathlib import Path

import numpy as np
from tifffile import TiffPage

from flawlens.blocks import Window, overlap, window_shape
from flawlens.formats.lazy import LazyPixels, native

LARGEST_SEGMENT_PIXELS = 2**24


def has_small_segments(page: TiffPage) -> bool:
    return page.imagedepth == 1 and math.prod(_segment(page)) <= LARGEST_SEGMENT_PIXELS


def by_segment(path: Path, page: TiffPage) -> LazyPixels:
    """On axes y, x, sample."""
    planes, _, height, width, samples = page.shaped
    size = _segment(page)
    counts = (planes, math.ceil(height / size[0]), math.ceil(width / size[1]))
    decode, dtype = page.decode, native(page.dtype)  # type: ignore[arg-type]

    def read_window(window: Window) -> np.ndarray:
        place = window[:2]
        values = np.zeros((*window_shape(place), planes, samples), dtype)
        reached = (range(side.start // n, math.ceil(side.stop / n)) for side, n in zip(place, size, strict=True))
        with path.open("rb") as file:
            for plane, *cell in product(range(planes), *reached):
                number = int(np.ravel_multi_index((plane, *cell), counts))
                file.seek(page.dataoffsets[number])
                data = file.read(page.databytecounts[number]) or None
                segment = decode(data, number, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
                if segment is not None:
                    own = tuple(slice(at * n, (at + 1) * n) for at, n in zip(cell, size, strict=True))
                    values[:, :, plane][overlap(place, own)] = segment[0][overlap(own, place)]
        return values.reshape(*window_shape(place), -1)[..., window[2]]

    return LazyPixels(path, (height, width, planes * samples), dtype, read_window, in_planes=not page.is_tiled)


def _segment(page: TiffPage) -> tuple[int, int]:
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
