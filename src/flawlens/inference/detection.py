"""Boxes for an image of any size, block by block, with each flaw reported once."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from flawlens.blocks import Block
from flawlens.findings import Inspection
from flawlens.formats.arrays import is_read_at_once
from flawlens.inference.card import ModelCard
from flawlens.inference.engine import Engine
from flawlens.inference.familiarity import doubts_about
from flawlens.inference.normalisation import standardiser
from flawlens.inference.prediction import BLOCK_PIXELS, network_input, require_image
from flawlens.inference.runtimes import Predictor
from flawlens.inference.shrinking import shrunk
from flawlens.measure.boxes import measure_boxes, merge_duplicates
from flawlens.scan import Pixels, Scan

LOWEST_SCORE = 0.02
"""Boxes down to this score are kept as candidates, for the curves of `evaluate` and the review band of the rules."""


def detect(
    scan: Scan, predictor: Predictor, card: ModelCard, thresholds: Sequence[float], engine: Engine
) -> Inspection:
    """A block answers for the proposals made in its core, and sees all that they depend on, so it has no seams."""
    require_image(scan)
    standardise, geometry = standardiser(scan, card.normalisation), card.geometry
    grid = (scan.grid[0] - scan.databar_rows, scan.grid[1])
    seen, zoom = scan, card.resizing.zoom(grid)
    if zoom != 1:
        seen = replace(scan, pixels=_zoomed(scan, grid, zoom, engine), databar_rows=0)
    seen_grid = (seen.grid[0] - seen.databar_rows, seen.grid[1])
    lowest = min(LOWEST_SCORE, *thresholds)

    def propose(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # A mirrored flaw at the border would be boxed together with its twin.
        batch = network_input(seen, block.padded, standardise, geometry.stride, "constant")
        return _in_core(predictor(batch)[0], block, lowest)

    proposals = engine.gather(
        "boxes",
        propose,
        seen_grid,
        stride=geometry.stride,
        halo=geometry.halo,
        bytes_per_pixel=geometry.bytes_per_pixel,
        most_pixels=BLOCK_PIXELS,
    )
    boxes, classes, scores = (np.concatenate(part) for part in zip(*proposals, strict=True))
    boxes = np.clip(boxes * np.tile(np.divide(grid, seen_grid), 2), 0, grid * 2)
    everything = measure_boxes(*merge_duplicates(boxes, classes, scores), grid=grid, spacing=scan.spacing)
    findings = [box for box in everything if box.score >= thresholds[box.class_number - 1]]
    candidates = [box for box in everything if box.score < thresholds[box.class_number - 1]]
    doubts = tuple(doubts_about(card, findings, scan=scan, grid=grid, exposure=standardise.doubts))
    return Inspection(None, None, findings, [], scan.spacing, doubts, candidates)


def _zoomed(scan: Scan, grid: tuple[int, int], zoom: float, engine: Engine) -> Pixels:
    if zoom > 1 or is_read_at_once(scan.grid):
        return resized(np.asarray(scan.pixels[: grid[0]]), zoom)
    return shrunk(scan, grid, [max(1, round(length * zoom)) for length in grid], engine)


def resized(pixels: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(1, round(length * zoom)) for length in pixels.shape[1::-1]]
    values = pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32)
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


def _in_core(rows: np.ndarray, block: Block, lowest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes in the image's coordinates, with their class numbers and scores."""
    row, column = np.nonzero(rows[:, 6:] >= lowest)
    places = rows[row, :6] + np.tile([side.start for side in block.padded], 3)
    start, stop = np.transpose([(side.start, side.stop) for side in block.core])
    # At the image's far ends, the last cells lie in the padding.
    at_end = stop == [side.stop for side in block.padded]
    own = ((places[:, :2] >= start) & ((places[:, :2] < stop) | at_end)).all(1)
    return places[own, 2:], column[own] + 1, rows[row, 6 + column][own]
