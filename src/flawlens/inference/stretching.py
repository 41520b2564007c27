"""Fit an image to a network's cells by stretching it a few pixels.

Padding would put the far borders of each image at another place within their cells, and good borders would look new.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from flawlens.blocks import Window
from flawlens.inference.normalisation import Standardiser
from flawlens.inference.prediction import network_input
from flawlens.inference.runtimes import Predictor
from flawlens.scan import Scan


@dataclass(frozen=True, eq=False)
class Stretched:
    """A scan without its data bar, whose sides are the next multiples of `stride`."""

    scan: Scan
    standardise: Standardiser
    stride: int

    @property
    def own_grid(self) -> tuple[int, int]:
        return self.scan.grid[0] - self.scan.databar_rows, self.scan.grid[1]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(length + -length % self.stride for length in self.own_grid)

    def batch(self, window: Window) -> np.ndarray:
        """The network's input for a window of the stretched grid."""
        places = list(map(_places, window, self.grid, self.own_grid))
        source = tuple(slice(int(at[0]), math.ceil(at[-1]) + 1) for at in places)
        values = network_input(self.scan, source, self.standardise, 1)
        for axis, at in enumerate(places, 2):
            before, after = (values.take(near(at).astype(int) - int(at[0]), axis) for near in (np.floor, np.ceil))
            values = before + (after - before) * (at % 1).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        return values

    def predict(self, window: Window, predictor: Predictor, halo: int) -> np.ndarray:
        """The 8-bit map of a window of the scan itself."""
        places = [at.round().astype(int) for at in map(_places, window, self.own_grid, self.grid)]
        stride = self.stride
        seen = tuple(
            slice(max(at[0] // stride * stride - halo, 0), min((at[-1] // stride + 1) * stride + halo, length))
            for at, length in zip(places, self.grid, strict=True)
        )
        found = cv2.convertScaleAbs(predictor(self.batch(seen))[0, 0], alpha=255)
        return found.take(places[0] - seen[0].start, 0).take(places[1] - seen[1].start, 1)


def _places(side: slice, length: int, other_length: int) -> np.ndarray:
    """Where these pixels of an axis lie on one of another length."""
    return ((np.arange(side.start, side.stop) + 0.5) * other_length / length - 0.5).clip(0, other_length - 1)
