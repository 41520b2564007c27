"""Write TIFF files that ImageJ opens at the right scale, a few slices or rows at a time."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from flawlens.blocks import blocks
from flawlens.formats import scale
from flawlens.formats.arrays import is_read_at_once
from flawlens.scan import Pixels
from flawlens.units import Spacing

_CLASSIC_TIFF_BYTES = 2**32 - 2**28  # Leaves room for headers, and for data that grow when compressed.
_TILE = (512, 512)


def write_tiff(
    path: Path,
    pixels: Pixels,
    *,
    spacing: Spacing | None,
    is_rgb: bool = False,
    palette: np.ndarray | None = None,
    compress: bool = True,
    memory: float = 2**28,
) -> None:
    """What is too large for ImageJ's own flavour becomes a tiled BigTIFF with an OME header, for Bio-Formats.

    About `memory` bytes of `pixels` are read at a time.
    """
    grid = pixels.shape[:-1] if is_rgb else pixels.shape
    size = math.prod(pixels.shape) * pixels.dtype.itemsize
    is_big = size > _CLASSIC_TIFF_BYTES or not is_read_at_once(grid[-2:])
    imagej_types = ("uint8",) if is_rgb else ("uint8", "uint16", "float32")
    metadata: dict[str, Any] = {"axes": "ZYX"[-len(grid) :] + "S" * is_rgb}
    resolution = None
    if spacing is not None and is_big:
        for axis, length in zip("XYZ", spacing[::-1], strict=False):
            metadata |= {f"PhysicalSize{axis}": length, f"PhysicalSize{axis}Unit": "mm"}
    elif spacing is not None:
        unit, length = ("mm", 1.0) if min(spacing) >= 0.1 else ("micron", 1e-3)
        resolution = (length / spacing[-1], length / spacing[-2])
        metadata |= {"unit": unit, scale.STAMP_KEY: scale.stamp(spacing, grid)}
        if len(grid) == 3:
            metadata["spacing"] = spacing[0] / length
    planes = _planes(pixels, memory) if len(grid) == 3 else iter([pixels])
    tifffile.imwrite(
        path,
        _tiles(planes) if is_big else (np.asarray(plane[...]) for plane in planes),
        shape=pixels.shape,
        dtype=pixels.dtype,
        imagej=pixels.dtype.name in imagej_types and not is_big,
        ome=is_big,
        bigtiff=is_big,
        tile=_TILE if is_big else None,
        buffersize=2**24,
        photometric="rgb" if is_rgb else "minisblack" if palette is None else "palette",
        colormap=None if palette is None else palette.T.astype(np.uint16) * 257,
        compression="zlib" if compress else None,
        compressionargs={"level": 1} if compress else None,
        resolution=resolution,
        resolutionunit="none",
        metadata=metadata,
    )


def _planes(volume: Pixels, memory: float) -> Iterator[np.ndarray]:
    depth = min(64, max(1, int(memory / 2 / math.prod(volume.shape[1:]) / volume.dtype.itemsize)))
    for start in range(0, volume.shape[0], depth):
        yield from volume[start : start + depth]


def _tiles(planes: Iterator[Pixels]) -> Iterator[np.ndarray]:
    for plane in planes:
        for tile in blocks(plane.shape[:2], _TILE):
            yield np.ascontiguousarray(plane[tile.core])
