"""The drift between the sections of a stack (z, y, x), told apart from what the specimen itself does."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, pairwise

import cv2
import numpy as np
from scipy import fft, ndimage

from flawlens.blocks import Window, window_shape
from flawlens.scan import Pixels

SMALLEST_SIDE, LARGEST_SIDE = 64, 1024
TILES, READ_AT_ONCE, SAMPLED_PAIRS = 4, 16, 7
LEAST_MATCH, BY_CHANCE = 0.3, 45
"""Unrelated sections correlate by up to `BY_CHANCE` over their side in pixels."""
FAVOUR, JUMP = 0.06, 1.5
NEARBY = 15
"""So many frequencies give one estimate of power."""
DOUBT = 3
"""Motion counts as far as its power is over this many times that of the tiles' disagreement."""


@dataclass(frozen=True, eq=False)
class Drift:
    """Section z has moved by `shifts[z]`, in whole pixels (y, x), since the first.

    `steady` is the motion per section that was left in. `matches` are the correlations of each section with the one
    before it, and the `unmatched` sections did no better than chance.
    """

    shifts: np.ndarray
    steady: np.ndarray
    matches: np.ndarray
    unmatched: list[int]

    @property
    def corners(self) -> np.ndarray:
        """Where, in each section, the part begins that all of them show."""
        return self.shifts - self.shifts.min(0)


def estimate_drift(
    pixels: Pixels, region: Window, *, is_landmark: bool = False, tick: Callable[[], None] = lambda: None
) -> Drift:
    """From what `region` (y, x) shows. A landmark stands still, so that its steady motion is drift too.

    Elsewhere steady motion is left in: slanting structures move like that, and so does all that shines through the
    pores towards a tilted beam. Grains that are cut move as well, but each its own way, which the tiles reveal.
    """
    region, found = tuple(_middle(side) for side in region), []
    slabs = (pixels[z : z + READ_AT_ONCE, *region] for z in range(0, pixels.shape[0], READ_AT_ONCE))
    for before, after in pairwise(map(_detail, chain.from_iterable(slabs))):
        found.append(_step(before, after))
        tick()
    steps, pulls, matches = map(np.array, zip(*found, strict=True))
    known = matches >= max(LEAST_MATCH, BY_CHANCE / np.sqrt(np.prod(window_shape(region))))
    steps[~known] = np.median(steps[known], 0) if known.any() else 0
    # A jump is certain, and is kept out of the filter, which would smear it.
    jumps = steps - np.median(steps, 0)
    jumps[np.abs(jumps) < np.maximum(JUMP, 6 * np.median(np.abs(jumps), 0))] = 0
    steady = (steps - jumps).mean(0)
    drift = jumps + _shared(steps - jumps - steady, pulls * known[:, None, None]) + steady * is_landmark
    shifts = np.rint(np.vstack([(0, 0), drift.cumsum(0)])).astype(int)
    return Drift(shifts, steady * (not is_landmark), np.append(np.nan, matches), (np.flatnonzero(~known) + 1).tolist())


def resemblance(pixels: Pixels, region: Window) -> tuple[float, float]:
    """The usual correlation of a section with the next, and the steady motion between them in pixels."""
    region = tuple(_middle(side) for side in region)
    sampled = np.unique(np.linspace(0, pixels.shape[0] - 2, SAMPLED_PAIRS, dtype=int)).tolist()
    steps, _, matches = zip(*(_step(*map(_detail, pixels[z : z + 2, *region])) for z in sampled), strict=True)
    return float(np.median(matches)), float(np.hypot(*np.median(steps, 0)))


def _middle(side: slice) -> slice:
    spare = max(side.stop - side.start - LARGEST_SIDE, 0)
    return slice(side.start + spare // 2, side.stop - (spare + 1) // 2)


def _detail(section: np.ndarray) -> np.ndarray:
    """Without noise and uneven brightness."""
    values = np.nan_to_num(section.mean(-1) if section.ndim == 3 else section, posinf=0, neginf=0).astype(np.float32)
    values -= values.mean()
    return cv2.GaussianBlur(values, (0, 0), 1.2) - cv2.GaussianBlur(values, (0, 0), 4)


def _step(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The motion (y, x), how far each tile pulls it from what the others show, and the correlation."""
    reach = np.array(before.shape) // 4
    scores = cv2.matchTemplate(after, before[reach[0] : -reach[0], reach[1] : -reach[1]], cv2.TM_CCORR_NORMED)
    # Layers and lattices fit at many shifts, so the short ones are favoured.
    lengths = np.hypot(*np.ogrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1])
    whole = np.unravel_index((scores * (1 + FAVOUR / (1 + lengths))).argmax(), scores.shape) - reach
    before, after = (
        image[tuple(slice(max(by, 0), length + min(by, 0)) for by, length in zip(shift, image.shape, strict=True))]
        for image, shift in ((before, -whole), (after, whole))
    )
    # Least squares on the slopes, after Lucas and Kanade. A product of both sections' slopes is free of their noise.
    one, other = np.array(np.gradient(before)), np.array(np.gradient(after))
    stiffness, forces = _by_tile(one[:, None] * other), _by_tile((one + other) / 2 * (before - after))
    compliance = np.linalg.pinv(stiffness.sum(0), rtol=0.01)
    rest = (compliance @ forces.sum(0)).clip(-1, 1)
    return whole + rest, (forces - stiffness @ rest) @ compliance.T, float(scores.max())


def _by_tile(values: np.ndarray) -> np.ndarray:
    """Sums over the last two axes, with the tile on the first."""
    for axis in -1, -2:
        values = np.add.reduceat(values, np.arange(TILES) * values.shape[axis] // TILES, axis)
    return np.moveaxis(values.reshape(*values.shape[:-2], -1), -1, 0)


def _shared(steps: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """A Wiener filter along z, which keeps the motion that all tiles have in common."""
    waves = fft.dct(steps, axis=0, norm="ortho")
    power, noise = (
        ndimage.uniform_filter1d(each, NEARBY, axis=0)
        for each in (waves**2, (fft.dct(pulls, axis=0, norm="ortho") ** 2).sum(1))
    )
    return fft.idct(waves * (power > DOUBT * noise) * (1 - noise / (power + 1e-12)), axis=0, norm="ortho")
