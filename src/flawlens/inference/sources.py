"""Make a scan ready to be read block by block, here or on workers, and identify its pixels."""

import math
import operator
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from flawlens.blocks import Block, Layout, Window
from flawlens.formats.discovery import is_zarr
from flawlens.formats.guards import blaming
from flawlens.formats.lazy import LazyPixels, read_index
from flawlens.formats.registry import BY_SUFFIX, ask
from flawlens.inference.engine import MOST_BLOCK_PIXELS, Engine
from flawlens.inference.workers import opened_once
from flawlens.scan import HASHED_SIDES, Pixels, Scan, hash_cells, pixel_hash

LARGEST_SAMPLED_ALONE = 2**26


@dataclass(frozen=True, eq=False)
class _ByReference:
    """Sent to a worker, these pixels travel as the way to open their file."""

    pixels: Pixels
    reopen: Callable[[], Scan]
    shape: tuple[int, ...]
    dtype: np.dtype
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __getitem__(self, index: Any, /) -> Any:
        return self.pixels[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.key, self.reopen)


def _reopened(key: str, reopen: Callable[[], Scan]) -> Pixels:
    pixels = opened_once(key, reopen).pixels
    return _ByReference(pixels, reopen, pixels.shape, pixels.dtype, key)


@dataclass(frozen=True, eq=False)
class _ChannelsLast:
    stored: Pixels
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any, /) -> Any:
        return read_index(index, self.shape, self.dtype, lambda at: np.moveaxis(self.stored[at[-1], *at[:-1]], 0, -1))


@dataclass(frozen=True, eq=False)
class _Sampled:
    """For pixels stored in chunks, where an index with steps decodes all that it spans: the workers share that."""

    pixels: Pixels
    engine: Engine
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any, /) -> Any:
        parts = np.index_exp[index]
        if len(parts) != len(self.shape) or not all(isinstance(part, slice) for part in parts):
            return self.pixels[index]
        pixels, ranges = self.pixels, [range(length)[part] for part, length in zip(parts, self.shape, strict=True)]
        grid, apart = tuple(map(len, ranges)), math.prod(part.step for part in ranges)
        if apart == 1 or min(part.step for part in ranges) < 0 or math.prod(grid) * apart <= LARGEST_SAMPLED_ALONE:
            return pixels[index]

        def sample(block: Block) -> tuple[Window, np.ndarray]:
            chosen = (part[side] for part, side in zip(ranges, block.core, strict=True))
            return block.core, pixels[*(slice(part.start, part.stop, part.step) for part in chosen)]

        values, size = np.empty(grid, self.dtype), apart * self.dtype.itemsize
        most = max(1, LARGEST_SAMPLED_ALONE // apart)
        for core, found in self.engine.gather("overview", sample, grid, bytes_per_pixel=size, most_pixels=most):
            values[core] = found
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self.pixels], 0)


def fill_picture(
    engine: Engine, name: str, function: Callable[[Block], np.ndarray], layout: Layout, dtype: DTypeLike, channels: int
) -> Pixels:
    """A stage whose result is laid out like a scan, with channels last."""
    if channels == 1:
        return engine.fill(name, function, layout, dtype)
    stored = engine.fill(name, lambda block: np.moveaxis(function(block), -1, 0), layout, dtype, leading=(channels,))
    return _ChannelsLast(stored, (*layout.grid, channels), stored.dtype)


def require_readable(path: Path, engine: Engine) -> None:
    """A PNG, JPEG or BMP can only be decoded whole, so one that cannot fit is refused before that."""
    if (format_ := BY_SUFFIX.get(path.suffix.lower())) and format_.module_name == "photo":
        with blaming(path):
            grid = ask(path, "read_grid")
        engine.require(2 * math.prod(grid or ()), read_whole(path))


def read_whole(source: Path | str) -> str:
    return f"{source}, which can only be decoded whole (as TIFF or Zarr it would be read in parts)"


def held_bytes(scan: Scan) -> int:
    """The memory that a scan takes just by being read. An array that the caller gave is not counted."""
    if isinstance(scan.pixels, LazyPixels):
        return scan.pixels.decoded_bytes
    return math.prod(scan.shape) * scan.dtype.itemsize if scan.source else 0


def streamable(scan: Scan, reopen: Callable[[], Scan], engine: Engine) -> Scan:
    """The scan with pixels of which any block is cheap to read, for any worker.

    Where slices are compressed whole, every block would decode them again, so they are copied into tiles first.
    So is a scan that is held in memory, rather than being held once more by each worker.
    """
    pixels = scan.pixels
    if scan.source is not None:
        scan = replace(scan, pixels=_ByReference(pixels, reopen, scan.shape, scan.dtype))
    is_held = scan.source is None or not isinstance(pixels, LazyPixels) or pixels.decoded_bytes
    if is_held and not engine.is_local:
        scan = _tiled(scan, engine.at_home())
    elif isinstance(pixels, LazyPixels) and pixels.in_planes:
        scan = _tiled(scan, engine)
    elif not (scan.source and is_zarr(scan.source)):
        return scan
    return replace(scan, pixels=_Sampled(scan.pixels, engine, scan.shape, scan.dtype))


def _tiled(scan: Scan, engine: Engine) -> Scan:
    # The planes, their tiles, and the file that holds those.
    bytes_per_pixel = 4 * scan.channels * scan.dtype.itemsize
    pixels = min(engine.memory / engine.threads / bytes_per_pixel, 4 * MOST_BLOCK_PIXELS)
    depth = max(1, min(int(pixels // math.prod(scan.grid[1:])), 64 if len(scan.grid) == 3 else 1024))
    layout = Layout(scan.grid, (depth, *scan.grid[1:]), 0, bytes_per_pixel)
    tiles = fill_picture(engine, "reading", lambda block: scan.pixels[block.core], layout, scan.dtype, scan.channels)
    return replace(scan, pixels=tiles)


def identify(scan: Scan, engine: Engine) -> str:
    """The scan's `pixel_hash`, computed block by block."""
    side = HASHED_SIDES[len(scan.grid)]
    found = engine.gather(
        "hashing",
        lambda block: hash_cells(scan, block.core),
        scan.grid,
        stride=side,
        bytes_per_pixel=2 * scan.channels * scan.dtype.itemsize,
    )
    return pixel_hash(scan, dict(cell for cells in found for cell in cells.items()))
