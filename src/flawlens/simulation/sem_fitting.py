"""What a simulation takes over from a user's unlabelled sections: their feature size and their histogram."""

from dataclasses import dataclass

import cv2
import numpy as np

from flawlens.blocks import Window
from flawlens.errors import UsageError
from flawlens.scan import Scan
from flawlens.simulation.windows import usable_grid

LEVELS = np.linspace(0, 1, 513)
SAMPLED_SECTIONS, SAMPLED_SIDE = 4, 1536
EDGE_SHARE = 0.35
DIAMETERS_PER_DISTANCE = 2.8


@dataclass(frozen=True, eq=False)
class Appearance:
    """`size` is a typical diameter in pixels, and `quantiles` are the grey values at `LEVELS`."""

    size: float
    quantiles: np.ndarray
    dtype: np.dtype

    def matched(self, signal: np.ndarray, share: float) -> np.ndarray:
        """With a `share` of 1 the result has this histogram; with 0 only its mean and deviation."""
        own, wanted = np.quantile(signal.ravel()[:: 1 + signal.size // 50_000 * 2], LEVELS), self.quantiles
        linear = (own - own.mean()) / max(own.std(), 1e-9) * wanted.std() + wanted.mean()
        values = np.interp(signal, own, (linear + share * (wanted - linear)).clip(wanted[0], wanted[-1]))
        return (values if self.dtype.kind == "f" else np.rint(values)).astype(self.dtype)


def appearance_of(scan: Scan, window: Window | None = None) -> Appearance:
    """From the middle of a few sections, within `window`."""
    *slices, rows, columns = window or (slice(0, length) for length in usable_grid(scan))
    middle = [
        slice(
            max(side.start, start := (side.start + side.stop - SAMPLED_SIDE) // 2), min(side.stop, start + SAMPLED_SIDE)
        )
        for side in (rows, columns)
    ]
    layers = [(z,) for side in slices for z in np.linspace(side.start, side.stop - 1, SAMPLED_SECTIONS, dtype=int)]
    sections = np.array([scan.pixels[*map(int, layer), *middle] for layer in layers or [()]], np.float32)
    sections = sections.mean(-1) if scan.channels > 1 else sections
    if not np.isfinite(sections).all():
        raise UsageError(f"{scan.name} has pixels that are not finite numbers. Fill them in, or leave it out.")
    if not np.ptp(sections):
        raise UsageError(f"{scan.name} is blank, so no simulation can be fitted to it. Leave it out.")
    size = np.median([feature_size(section) for section in sections if np.ptp(section)] or [1])
    return Appearance(float(size), np.quantile(sections, LEVELS), scan.dtype)


def feature_size(section: np.ndarray) -> float:
    """A typical diameter, from how far pixels lie from an edge. The farther count more, so fine binder hardly does."""
    smooth = cv2.GaussianBlur(section, (0, 0), 1.5)
    slope = cv2.magnitude(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))
    flat = slope < EDGE_SHARE * np.quantile(slope, 0.97)
    distances = cv2.distanceTransform(flat.astype(np.uint8), cv2.DIST_L2, 3).clip(0, len(flat))
    return DIAMETERS_PER_DISTANCE * float(np.average(distances, weights=distances + 1e-9))
