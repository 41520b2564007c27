"""Probability maps for a scan of any size, block by block and without seams."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from flawlens.blocks import Window, blocks
from flawlens.errors import ImageError
from flawlens.inference.card import Geometry
from flawlens.inference.normalisation import Normalisation, Standardiser, standardiser
from flawlens.inference.runtimes import Predictor
from flawlens.scan import Scan
from flawlens.units import Spacing

BLOCK_PIXELS = 3072 * 3072


@dataclass(frozen=True, eq=False)
class Prediction:
    """One map per flaw class on the first axis of `probabilities`, scaled to 0..255."""

    probabilities: np.ndarray
    spacing: Spacing | None
    doubts: tuple[str, ...]


def predict(
    scan: Scan,
    predictor: Predictor,
    *,
    normalisation: Normalisation,
    geometry: Geometry,
    flaw_classes: int,
    block_pixels: int = BLOCK_PIXELS,
) -> Prediction:
    """Blocks start on the network's stride and carry its whole field of view, so their size changes nothing."""
    require_image(scan)
    standardise = standardiser(scan, normalisation)
    grid = (scan.grid[0] - scan.databar_rows, scan.grid[1])
    probabilities = np.zeros((flaw_classes, *scan.grid), np.uint8)
    for block in blocks(grid, block_size(grid, geometry, block_pixels), geometry.halo):
        maps = predictor(network_input(scan, block.padded, standardise, geometry.stride))[0]
        for target, found in zip(probabilities, maps, strict=True):
            target[block.core] = cv2.convertScaleAbs(found[block.core_in_padded], alpha=255)
    return Prediction(probabilities, scan.spacing, standardise.doubts)


def require_image(scan: Scan) -> None:
    if len(scan.grid) != 2:
        raise ImageError(f"{scan.name} is a volume, and the model is for 2D images. Give its slices as images.")


def network_input(scan: Scan, window: Window, standardise: Standardiser, stride: int) -> np.ndarray:
    """A window of the scan as a batch of one, mirrored at its far ends up to a multiple of `stride`."""
    values = standardise(np.asarray(scan.pixels[window]))
    if scan.dtype.kind == "f" and not np.isfinite(values).all():
        raise ImageError(f"{scan.name} has pixels that are not finite numbers. Fill them in and inspect it again.")
    padding = [(0, -length % stride) for length in values.shape[:-1]]
    return np.ascontiguousarray(np.moveaxis(np.pad(values, [*padding, (0, 0)], "symmetric"), -1, 0)[None])


def block_size(grid: tuple[int, ...], geometry: Geometry, block_pixels: int) -> list[int]:
    """Equal cores whose blocks, halos included, hold about `block_pixels` at most. Short axes stay whole."""
    sizes = list(grid)
    room = float(block_pixels)
    for done, axis in enumerate(np.argsort(grid)):
        side = room ** (1 / (len(grid) - done))
        if grid[axis] > side:
            count = math.ceil(grid[axis] / max(side - 2 * geometry.halo, geometry.halo, 1))
            sizes[axis] = math.ceil(grid[axis] / count / geometry.stride) * geometry.stride
        room /= min(grid[axis], side)
    return sizes
