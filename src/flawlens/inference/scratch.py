"""The result of a stage on disk: a file per block, whose presence says that the block is done."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import safetensors.numpy

from flawlens.blocks import Window, blocks, corner_of, overlap, window_shape
from flawlens.formats.lazy import read_index
from flawlens.outputs import write_atomically

FORMAT_VERSION = 1
CORE_FILE = "core.json"

Table = dict[str, np.ndarray]


def prepare(folder: Path, core: tuple[int, ...]) -> None:
    """Keeps the blocks of an interrupted run only if they have this size."""
    if earlier_core(folder) != core:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / CORE_FILE, json.dumps({"format_version": FORMAT_VERSION, "core": core}).encode())


def earlier_core(folder: Path) -> tuple[int, ...] | None:
    stated = json.loads((folder / CORE_FILE).read_bytes()) if (folder / CORE_FILE).is_file() else {}
    return tuple(stated["core"]) if stated.get("format_version") == FORMAT_VERSION else None


@dataclass(frozen=True)
class TableStore:
    """Named arrays for each block, looked up by its corner."""

    folder: Path

    def __contains__(self, corner: tuple[int, ...]) -> bool:
        return (self.folder / _name(corner)).exists()

    def __getitem__(self, corner: tuple[int, ...]) -> Table:
        return safetensors.numpy.load((self.folder / _name(corner)).read_bytes())

    def __setitem__(self, corner: tuple[int, ...], table: Table) -> None:
        arrays = {name: np.asarray(values, order="C") for name, values in table.items()}
        write_atomically(self.folder / _name(corner), safetensors.numpy.save(arrays))


@dataclass(frozen=True)
class BlockStore:
    """Indexes like an array. Its last axes are cut into blocks of size `core`.

    A block's file holds its tiles, each compressed alone and named by its corner. Tiles of zeros are left out.
    """

    folder: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    core: tuple[int, ...]

    def pack(self, core: Window, values: np.ndarray | None) -> Table:
        """What to store for a block."""
        if values is None:
            return {}
        values = np.asarray(values, self.dtype).reshape(self.shape[: -len(core)] + window_shape(core))
        tiles = {}
        for tile in blocks(window_shape(core), self._tile):
            piece = np.ascontiguousarray(values[on_last_axes(tile.core)])
            if piece.view(np.uint8).max():
                corner = [side.start + within.start for side, within in zip(core, tile.core, strict=True)]
                tiles[_name(corner)] = np.frombuffer(imagecodecs.lz4_encode(piece.tobytes()), np.uint8)
        return tiles

    @property
    def _tile(self) -> tuple[int, ...]:
        """Small, so that a halo decodes little besides itself, but wider where blocks are only a few slices deep."""
        if len(self.core) == 2:
            return 512, 512
        side = 64 if self.core[0] >= 32 else 128 if self.core[0] >= 4 else 256
        return 64, side, side, *self.core[3:]

    def is_blank(self, window: Window) -> bool:
        return next(self._tiles(window[-len(self.core) :]), None) is None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[...], dtype=dtype, copy=copy)

    def __getitem__(self, index: Any, /) -> Any:
        return read_index(index, self.shape, self.dtype, self._read)

    def _read(self, window: Window) -> np.ndarray:
        leading, spatial = window[: -len(self.core)], window[-len(self.core) :]
        values = np.zeros(window_shape(window), self.dtype)
        for file, tile in self._tiles(spatial):
            piece = np.empty(self.shape[: len(leading)] + window_shape(tile), self.dtype)
            packed = file.get_tensor(_name(corner_of(tile)))
            imagecodecs.lz4_decode(packed, out=piece.reshape(-1).view(np.uint8).data)
            values[on_last_axes(overlap(spatial, tile))] = piece[*leading, *overlap(tile, spatial)]
        return values

    def _tiles(self, window: Window) -> Iterator[tuple[Any, Window]]:
        """The stored tiles that reach into `window`, each with its open file."""
        grid = self.shape[-len(self.core) :]
        per_axis = [
            [
                (start, _cuts(start, min(start + size, length), tile_side, side))
                for start in range(side.start // size * size, side.stop, size)
            ]
            for side, size, tile_side, length in zip(window, self.core, self._tile, grid, strict=True)
        ]
        for sides in product(*per_axis):
            corner, cuts = zip(*sides, strict=True)
            with safetensors.safe_open(self.folder / _name(corner), "numpy") as file:
                if stored := set(file.keys()):
                    yield from ((file, tile) for tile in product(*cuts) if _name(corner_of(tile)) in stored)


def _cuts(start: int, stop: int, step: int, wanted: slice) -> list[slice]:
    first = start + max(wanted.start - start, 0) // step * step
    return [slice(at, min(at + step, stop)) for at in range(first, min(stop, wanted.stop), step)]


def on_last_axes(window: Window) -> Any:
    return (..., *window)


def _name(corner: Any) -> str:
    return "-".join(map(str, corner))
