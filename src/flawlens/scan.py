"""An image or volume together with its scale and origin."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from operator import add
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from flawlens.blocks import Window, blocks, corner_of, window_shape
from flawlens.units import Spacing


class Pixels(Protocol):
    """An array that may live on disk: slicing it reads only the part asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Scan:
    """Pixels on axes (z,) y, x, followed by a channel axis only when `channels` is above one.

    `spacing` is the pixel size in millimetres per spatial axis, or None when it is unknown.
    `bits` is the significant depth of integer pixels when the file states one (12 in a 16-bit container).
    The last `databar_rows` rows are an instrument's caption, not specimen: they are never trained on or inspected.
    `notes` tell the user what reading changed or left out, such as an inversion or a data bar.
    """

    pixels: Pixels
    channels: int = 1
    spacing: Spacing | None = None
    source: Path | None = None
    bits: int | None = None
    databar_rows: int = 0
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape without the channel axis."""
        return self.shape[:-1] if self.channels > 1 else self.shape

    @property
    def name(self) -> str:
        """What to call the scan in a message."""
        return str(self.source) if self.source else "the array"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels[...], dtype=dtype, copy=copy)


HASHED_SIDES = {2: 4096, 3: 128}
"""A scan is hashed in cells of this side, so that they can be hashed in any order and on any worker."""


def pixel_hash(scan: Scan, cells: Mapping[tuple[int, ...], bytes] | None = None) -> str:
    """Identifies the picture itself, whatever file name or lossless format it was saved under.

    `cells` are those of `hash_cells`, where the caller has them.
    """
    if cells is None:
        pieces = blocks(scan.grid, 2 * HASHED_SIDES[len(scan.grid)])
        cells = dict(cell for piece in pieces for cell in hash_cells(scan, piece.core).items())
    digests = b"".join(cells[corner] for corner in sorted(cells))
    return hashlib.sha256(f"{scan.shape}{scan.dtype.name}".encode() + digests).hexdigest()


def hash_cells(scan: Scan, window: Window) -> dict[tuple[int, ...], bytes]:
    """The digest of each cell in a window that starts and ends on the borders of cells, by the cell's corner."""
    pixels = np.asarray(scan.pixels[window])
    return {
        tuple(map(add, corner_of(window), corner_of(cell.core))): hashlib.sha256(
            np.ascontiguousarray(pixels[cell.core]).data
        ).digest()
        for cell in blocks(window_shape(window), HASHED_SIDES[len(window)])
    }
