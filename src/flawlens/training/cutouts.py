"""Work on volumes that may be larger than memory, a part at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flawlens.blocks import Window, window_shape
from flawlens.scan import Pixels


@dataclass(frozen=True, eq=False)
class Cutout:
    """A window of stored pixels, of which only what is sliced in turn gets read."""

    pixels: Pixels
    window: Window

    @property
    def shape(self) -> tuple[int, ...]:
        return (*window_shape(self.window), *self.pixels.shape[len(self.window) :])

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    def __getitem__(self, inner: Any) -> np.ndarray:
        spans = (range(outer.start, outer.stop)[side] for outer, side in zip(self.window, inner, strict=True))
        return np.asarray(self.pixels[tuple(slice(span.start, span.stop, span.step) for span in spans)])


def cut_out(pixels: Pixels, window: Window) -> Any:
    return pixels[window] if isinstance(pixels, np.ndarray) else Cutout(pixels, window)
