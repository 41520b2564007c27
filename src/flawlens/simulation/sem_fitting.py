"""What a simulation takes over from a user's unlabelled sections: feature size, histogram and tilt."""

from collections.abc import Sequence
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
SAMPLED_PAIRS, PAIRED_SIDE, LAG, FASTEST = 24, 256, 4, 6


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
    layers = [(z,) for side in slices for z in np.linspace(side.start, side.stop - 1, SAMPLED_SECTIONS, dtype=int)]
    sections = _sections(scan, layers or [()], _middle((rows, columns), SAMPLED_SIDE))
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


def creep(scan: Scan) -> float | None:
    """The rows by which a tilted beam moves what shines through, from one section to the next.

    None if the sections of the stack have too little in common to tell.
    """
    depth, rows, columns = usable_grid(scan)
    if depth <= LAG:
        return None
    middle, reach = _middle((slice(0, rows), slice(0, columns)), PAIRED_SIDE), min(FASTEST * LAG, rows // 4)
    agreement = []
    for z in np.linspace(0, depth - LAG - 1, SAMPLED_PAIRS, dtype=int):
        # Slopes along y are blind to curtains, and their signs to the bright rims of the cut faces.
        earlier, later = (
            np.sign(np.diff(cv2.GaussianBlur(section, (0, 0), 1), axis=0))
            for section in _sections(scan, [(z,), (z + LAG,)], middle)
        )
        agreement.append(cv2.matchTemplate(later, earlier[reach:-reach], cv2.TM_CCORR_NORMED)[:, 0])
    mean = np.mean(agreement, 0)
    return (int(mean.argmax()) - reach) / LAG if mean.max() - np.median(mean) > 0.1 else None


def _middle(window: Sequence[slice], longest: int) -> Window:
    starts = (max(side.start, (side.start + side.stop - longest) // 2) for side in window)
    return tuple(slice(start, min(side.stop, start + longest)) for start, side in zip(starts, window, strict=True))


def _sections(scan: Scan, layers: Sequence[tuple], window: Window) -> np.ndarray:
    sections = np.array([scan.pixels[*map(int, layer), *window] for layer in layers], np.float32)
    if not np.isfinite(sections).all():
        raise UsageError(f"{scan.name} has pixels that are not finite numbers. Fill them in, or leave it out.")
    return sections.mean(-1) if scan.channels > 1 else sections
