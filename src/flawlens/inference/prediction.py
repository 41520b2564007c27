"""Probability maps for a scan of any size, block by block and without seams."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from flawlens.blocks import Block, Window, is_blank, window_shape
from flawlens.errors import ImageError
from flawlens.inference.card import Geometry
from flawlens.inference.engine import Engine
from flawlens.inference.normalisation import Normalisation, Standardiser, standardiser
from flawlens.inference.runtimes import Predictor
from flawlens.scan import Pixels, Scan
from flawlens.units import Spacing

BLOCK_PIXELS = 3072 * 3072


@dataclass(frozen=True, eq=False)
class Prediction:
    """One map per flaw class on the first axis of `probabilities`, scaled to 0..255."""

    probabilities: Pixels
    spacing: Spacing | None
    doubts: tuple[str, ...]


def predict(
    scan: Scan,
    predictor: Predictor,
    engine: Engine,
    *,
    normalisation: Normalisation,
    geometry: Geometry,
    flaw_classes: int,
) -> Prediction:
    """Blocks start on the network's stride and carry its whole field of view, so their size changes nothing."""
    standardise = standardiser(scan, normalisation)
    rows = scan.grid[0] - scan.databar_rows

    def maps(block: Block) -> np.ndarray | None:
        if block.core[0].start >= rows:
            return None
        seen = Block(*((slice(y.start, min(y.stop, rows)), x) for y, x in (block.core, block.padded)))
        found = predictor(network_input(scan, seen.padded, standardise, geometry.stride))[0]
        scaled = np.zeros((flaw_classes, *window_shape(block.core)), np.uint8)
        for target, plane in zip(scaled, found, strict=True):
            target[: rows - block.core[0].start] = cv2.convertScaleAbs(plane[seen.core_in_padded], alpha=255)
        return scaled

    probabilities = engine.array(
        "flaws",
        maps,
        scan.grid,
        np.uint8,
        leading=(flaw_classes,),
        stride=geometry.stride,
        halo=geometry.halo,
        bytes_per_pixel=geometry.bytes_per_pixel,
        most_pixels=BLOCK_PIXELS,
    )
    return Prediction(probabilities, scan.spacing, standardise.doubts)


def highest(maps: Pixels, engine: Engine) -> float:
    """The highest probability in any of the maps, from 0 to 1."""

    def peak(block: Block) -> int:
        return 0 if is_blank(maps, block.core) else int(maps[:, *block.core].max())

    return max(engine.gather("highest score", peak, maps.shape[1:], bytes_per_pixel=2 * maps.shape[0])) / 255


def require_image(scan: Scan) -> None:
    if len(scan.grid) != 2:
        raise ImageError(f"{scan.name} is a volume, and the model is for 2D images. Give its slices as images.")


def network_input(
    scan: Scan, window: Window, standardise: Standardiser, stride: int, padding: Any = "symmetric"
) -> np.ndarray:
    """A window of the scan as a batch of one, padded at its far ends up to a multiple of `stride`."""
    values = standardise(np.asarray(scan.pixels[window]))
    if scan.dtype.kind == "f" and not np.isfinite(values).all():
        raise ImageError(f"{scan.name} has pixels that are not finite numbers. Fill them in and inspect it again.")
    if any(widths := [-length % stride for length in values.shape[:-1]]):
        values = np.pad(values, [(0, width) for width in (*widths, 0)], padding)
    return np.ascontiguousarray(np.moveaxis(values, -1, 0)[None])
