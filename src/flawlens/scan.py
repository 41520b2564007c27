"""An image or volume together with its scale and origin."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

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


def pixel_hash(scan: Scan) -> str:
    """Identifies the picture itself, whatever file name or lossless format it was saved under."""
    pixels = np.ascontiguousarray(scan)
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype.name}".encode())
    digest.update(pixels.data)
    return digest.hexdigest()
