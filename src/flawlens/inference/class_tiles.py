"""How a classifier looks at an image: in tiles of small patches, of which the surprising ones count most."""

from dataclasses import replace

import cv2
import numpy as np

from flawlens.blocks import Layout, Window, core_size, window_shape
from flawlens.inference.normalisation import Normalisation, Standardiser, measure_exposure, standardiser
from flawlens.inference.prediction import network_input
from flawlens.scan import Scan

PATCH = 14
TILE_SIDE = 38 * PATCH
"""A tile has about the area of this square, which is what the encoder was trained on."""
BYTES_PER_PIXEL = 400
POWERS = (3, 10)
"""Patches are averaged with their surprise to these powers as weights: for wide flaws, and for small ones."""
PEAK_PATCHES = 48
CONTRAST = 0.5
MOST_GAIN = 4


def tiles(scan: Scan, zoom: float) -> Layout:
    """Every patch sees its whole tile, so the cut follows from the image alone, never from the memory."""
    grid = (scan.grid[0] - scan.databar_rows, scan.grid[1])
    core = tuple(core_size(grid, (TILE_SIDE / zoom) ** 2))
    return Layout(grid, core, 0, BYTES_PER_PIXEL * zoom**2 + 16 * scan.channels)


def exposure(scan: Scan, normalisation: Normalisation) -> Standardiser:
    """With `per_scan` only the exposure is undone, so that a flaw keeps its contrast against a plain surface."""
    fixed = standardiser(scan, normalisation.model_copy(update={"per_scan": False}))
    if not normalisation.per_scan:
        return replace(fixed, scale=fixed.scale / CONTRAST)
    mean = measure_exposure(scan).mean
    gain = float(np.clip(mean / fixed.offset, 1 / MOST_GAIN, MOST_GAIN)) if normalisation.means[0] > 0 else 1
    return replace(fixed, offset=mean, scale=fixed.scale * gain / CONTRAST)


def tile_input(scan: Scan, window: Window, standardise: Standardiser, zoom: float) -> np.ndarray:
    """Stretched to whole patches, since padding would be the most surprising thing in it."""
    size = [PATCH * max(round(length * zoom / PATCH), 1) for length in window_shape(window)[::-1]]
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    planes = network_input(scan, window, standardise, 1)[0]
    return np.stack([cv2.resize(plane, size, interpolation=interpolation) for plane in planes])[None]


def attention(surprise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row of weights over the patches for each of `POWERS`, and the indices of the most surprising patches."""
    weights = (surprise / surprise.max()) ** np.array(POWERS, np.float32)[:, None]
    return weights / weights.sum(1, keepdims=True), np.resize(np.argsort(-surprise), PEAK_PATCHES)
