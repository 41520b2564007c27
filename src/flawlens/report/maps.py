"""Write a mask or another map of any size, without holding it."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.blocks import Block, Window, blocks, is_blank, window_shape
from flawlens.formats.arrays import is_read_at_once
from flawlens.formats.discovery import is_zarr
from flawlens.formats.masks import palette, write_image, write_mask
from flawlens.inference.engine import Engine
from flawlens.scan import Pixels, Scan
from flawlens.units import Spacing

MAP_FORMATS = ("tif", "zarr")
LARGEST_TIFF_VOXELS = 2**30
COARSEST_SIDE = 512
"""A pyramid ends with a level that a viewer can show whole."""


@dataclass(frozen=True)
class Layer:
    """One entry on the first axis of `maps`, which stay where they are."""

    maps: Pixels
    number: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.maps.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.maps.dtype

    def __getitem__(self, index: Any, /) -> Any:
        return self.maps[self.number, *np.index_exp[index]]

    def is_blank(self, window: Window) -> bool:
        return is_blank(self.maps, window)


def map_suffix(scan: Scan, chosen: str | None) -> str:
    """It depends on the scan alone, never on the memory at hand."""
    if is_read_at_once(scan.grid):
        return ".png"
    if chosen:
        return f".{chosen}"
    came_as_zarr = scan.source is not None and is_zarr(scan.source)
    return ".zarr" if came_as_zarr or math.prod(scan.grid) > LARGEST_TIFF_VOXELS else ".tif"


def write_map(path: Path, pixels: Pixels, spacing: Spacing | None, engine: Engine, *, is_mask: bool = False) -> None:
    """In the format that the suffix names."""
    if path.suffix == ".png":
        (write_mask if is_mask else write_image)(path, np.asarray(pixels[...]), spacing=spacing)
    elif path.suffix == ".tif":
        from flawlens.formats.tiff_writing import write_tiff

        write_tiff(path, pixels, spacing=spacing, palette=palette(256) if is_mask else None, memory=engine.memory)
    else:
        _write_zarr(path, pixels, spacing, engine)


def _write_zarr(path: Path, pixels: Pixels, spacing: Spacing | None, engine: Engine) -> None:
    from flawlens.formats.zarr_writing import CHUNK_SIDES, create_ome_zarr

    grids, side, size = [pixels.shape], CHUNK_SIDES[len(pixels.shape)], pixels.dtype.itemsize
    while max(grids[-1]) > COARSEST_SIDE:
        grids.append(tuple(-(-length // 2) for length in grids[-1]))
    for level, target in enumerate(create_ome_zarr(path, grids, pixels.dtype, spacing)):
        name = f"output level {level}"
        if level:
            pixels = engine.array(name, partial(_halved, pixels), grids[level], pixels.dtype, bytes_per_pixel=16 * size)
        write = partial(_write_chunks, pixels, target)
        engine.gather(f"writing {name}", write, grids[level], stride=side, bytes_per_pixel=2 * size)


def _write_chunks(pixels: Pixels, target: Any, block: Block) -> None:
    if is_blank(pixels, block.core):
        return
    values = np.asarray(pixels[block.core])
    for chunk in blocks(values.shape, target.chunks):
        if (piece := values[chunk.core]).any():
            place = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(block.core, chunk.core, strict=True))
            target[*place] = piece


def _halved(pixels: Pixels, block: Block) -> np.ndarray | None:
    """By the maximum, so that a hairline crack shows on every level."""
    window = tuple(slice(2 * s.start, min(2 * s.stop, n)) for s, n in zip(block.core, pixels.shape, strict=True))
    if is_blank(pixels, window):
        return None
    values = np.asarray(pixels[window])
    if any(length % 2 for length in window_shape(window)):
        values = np.pad(values, [(0, length % 2) for length in values.shape])
    for axis in range(values.ndim):
        before = (slice(None),) * axis
        values = np.fmax(values[*before, ::2], values[*before, 1::2])
    return values
