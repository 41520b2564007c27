"""Masks of volumes that may be larger than memory, read a slab at a time."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flawlens import formats
from flawlens.datasets.dataset import Truth
from flawlens.datasets.mapping import Mapping
from flawlens.datasets.paint import Census, Paint, pool, read_paint, take_census
from flawlens.datasets.splits import slabs

MOST_VOXELS_IN_MEMORY = 2**27


def is_large(mask: Path | np.ndarray, grid: tuple[int, ...]) -> bool:
    return isinstance(mask, Path) and len(grid) == 3 and math.prod(grid) > MOST_VOXELS_IN_MEMORY


def large_census(path: Path) -> Census:
    return pool([take_census(paint) for _, paint in _paints(path)])


def read_large(path: Path, grid: tuple[int, ...], mapping: Mapping) -> Truth:
    """The class numbers are mapped from a temporary file, which goes when they do."""
    mask, valid = on_disk(grid, np.uint8), None
    for slab, paint in _paints(path):
        numbers, labelled = mapping.apply(paint)
        if numbers.any():
            mask[slab] = numbers
        if labelled is not None and valid is None:
            valid = on_disk(grid, np.bool_)
            valid[: slab.start] = True
        if valid is not None:
            valid[slab] = True if labelled is None else labelled
    return mask, valid


def _paints(path: Path) -> Iterator[tuple[slice, Paint]]:
    pixels = formats.read(path).pixels
    for slab in slabs(pixels.shape):
        yield slab, read_paint(np.asarray(pixels[slab]), 3, path)


def on_disk(grid: tuple[int, ...], dtype: type) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=grid)
