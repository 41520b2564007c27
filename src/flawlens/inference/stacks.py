"""How the sections of a stack follow each other. Aligning moves each by whole pixels, and keeps what all share."""

from dataclasses import replace

import numpy as np

from flawlens.blocks import Window, window_shape
from flawlens.console import Ticker
from flawlens.errors import ImageError
from flawlens.formats.lazy import derived
from flawlens.measure.drift import LEAST_MATCH, SMALLEST_SIDE, Drift, estimate_drift, resemblance
from flawlens.scan import Scan

FEWEST_SECTIONS = 3
LEAST_SHARED = 0.5
CLOSE_MATCH, CLOSE_MOTION = 0.65, 4
"""Sections of unknown thickness are close if they correlate so well, and shine-through creeps by no more pixels."""


def specimen_of(scan: Scan) -> Window:
    """Rows and columns without the data bar."""
    return slice(0, scan.grid[-2] - scan.databar_rows), slice(0, scan.grid[-1])


def can_align(scan: Scan) -> bool:
    is_stack = len(scan.grid) == 3 and scan.grid[0] >= FEWEST_SECTIONS
    return is_stack and min(window_shape(specimen_of(scan))) >= SMALLEST_SIDE


def lie_apart(scan: Scan) -> bool:
    """Whether the scan is a stack whose sections are too far apart to show what lies between them."""
    if not can_align(scan):
        return False
    match, motion = resemblance(scan.pixels, specimen_of(scan))
    return match < LEAST_MATCH if scan.spacing else match < CLOSE_MATCH or motion > CLOSE_MOTION


def section_of(scan: Scan, z: int) -> Scan:
    return replace(scan, pixels=np.asarray(scan.pixels[z]), spacing=scan.spacing and scan.spacing[1:])


def aligned(scan: Scan, ticker: Ticker, landmark: Window | None = None) -> tuple[Scan, Drift]:
    """The sections stay where they are stored. Without drift or a data bar, the scan itself is given back."""
    with ticker.stage("aligning", scan.grid[0] - 1) as tick:
        drift = estimate_drift(scan.pixels, landmark or specimen_of(scan), is_landmark=bool(landmark), tick=tick)
    corners, sides = drift.corners, np.array(window_shape(specimen_of(scan)))
    if not corners.any() and not scan.databar_rows:
        return scan, drift
    shared, pixels = sides - corners.max(0), scan.pixels
    if (shared < LEAST_SHARED * sides).any():
        raise ImageError(
            f"The sections of {scan.name} drift by {corners.max()} pixels, so they share too little to be aligned. "
            "Split the stack where it jumps, or inspect it with --no-align."
        )

    def read(window: Window) -> np.ndarray:
        starts, size = corners[window[0]] + [side.start for side in window[1:3]], window_shape(window[1:3])
        low, high = starts.min(0), starts.max(0) + size
        around = np.asarray(pixels[window[0], *map(slice, low.tolist(), high.tolist()), *window[3:]])
        return np.stack([plane[*map(slice, at, at + size)] for plane, at in zip(around, starts - low, strict=True)])

    shape = (scan.grid[0], *shared.tolist(), *scan.shape[3:])
    note = (
        f"The sections were moved by up to {corners.max()} pixels, and cut to the {shape[1]} × {shape[2]} they share."
    )
    moved = derived(pixels, scan.name, shape, scan.dtype, read)
    return replace(scan, pixels=moved, databar_rows=0, notes=(*scan.notes, note)), drift


def doubts_about(drift: Drift) -> tuple[str, ...]:
    if not (lost := drift.unmatched):
        return ()
    listed = ", ".join(map(str, lost[:5])) + f" and {len(lost) - 5} more" * (len(lost) > 5)
    return (f"the sections at z = {listed} do not resemble those before them, and could not be aligned",)
