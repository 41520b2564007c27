"""The grey levels of air and material in a CT scan, and its noise."""

from dataclasses import dataclass

import numpy as np

from flawlens.errors import ImageError
from flawlens.filters.morphology import shrunk
from flawlens.filters.overview import Overview
from flawlens.scan import Pixels

NOISE_WINDOWS, NOISE_WINDOW_SIDE = 8, 24
# Without air in the scan, it is taken to lie at least this many times the noise below the material.
LEAST_CONTRAST_TO_NOISE = 5
# The corners around a reconstruction circle, with their margin, take less of a scan than this.
CORNERS_SHARE = 1 / 3


@dataclass(frozen=True)
class GreyLevels:
    """In the scan's own grey units. `noise` is the standard deviation of a voxel within the material.

    `air_is_guessed` when nothing is darker than the noise explains, as in a scan that missed the specimen.
    """

    air: float
    material: float
    noise: float
    air_is_guessed: bool = False

    @property
    def contrast(self) -> float:
        return self.material - self.air

    @property
    def halfway(self) -> float:
        return (self.air + self.material) / 2


def find_levels(pixels: Pixels, overview: Overview) -> GreyLevels:
    measured = overview.measured if overview.measured.any() else ~overview.measured
    samples, smooth = overview.samples[measured], overview.smooth[measured]
    if np.ptp(overview.samples) == 0:
        raise ImageError(f"The scan is blank: it has the one grey value {samples[0]:g}. Check the reconstruction.")
    few = smooth[:: 1 + len(smooth) // 100_000]
    darkest = float(smooth.min())
    material = _bright_bulk(overview, few)
    for _ in range(6):  # The cut lies high, so that a wide, half-filled crack does not pull the level down.
        material = float(np.median(few[few >= min(0.27 * darkest + 0.73 * material, few.max())]))
    threshold = (darkest + material) / 2
    noise = _noise(pixels, overview, measured & (overview.smooth >= threshold))

    deep = shrunk(np.maximum(overview.smooth, overview.samples) < threshold) & measured
    filling, darkest_pores = overview.samples[~measured], float(np.quantile(samples, 1e-4))
    brightest_air = material - LEAST_CONTRAST_TO_NOISE * noise
    has_pores, is_guessed = darkest_pores <= brightest_air, False
    # Outside a reconstruction circle any value may stand, and pores are the better witness.
    filling_counts = filling.size > (CORNERS_SHARE * measured.size if has_pores else 0)
    if deep.sum() >= 30:
        air = float(np.percentile(overview.smooth[deep], 5))
    elif filling_counts and np.median(filling) < threshold:
        air = float(np.median(filling))  # Outside air that was clipped to one value
    else:  # Pores are too small to survive smoothing, if there are any.
        air, is_guessed = min(darkest_pores + noise, brightest_air), not has_pores
    if material - air <= 1e-3 * np.ptp(samples) or air >= material:  # A drawing: free of noise, and nearly of air.
        air = min(float(overview.samples.min()), material - float(np.ptp(overview.samples)) / 2)
    return GreyLevels(air, material, noise, is_guessed)


def _bright_bulk(overview: Overview, smooth: np.ndarray) -> float:
    """A grey value of the material: the brightest tenth of a scan may be steel, unless all the rest is even air."""
    low, middle, high, top = np.percentile(smooth, [0.1, 50, 90, 99])
    halfway = (high + top) / 2
    # Of noise alone, the 90th percentile lies 0.4 times as far above the median as the lowest lies below.
    rest_is_even = 0.25 * (middle - low) <= high - middle <= 0.1 * (top - middle)
    bright = overview.smooth > halfway
    is_bulky = shrunk(bright, 2).sum() > 0.3 * bright.sum()
    return float(top if rest_is_even and is_bulky else high)


def _noise(pixels: Pixels, overview: Overview, solid: np.ndarray) -> float:
    """From differences two voxels apart, since reconstruction makes the noise of neighbours alike."""
    cells = np.flatnonzero(shrunk(solid, 3))
    cells = cells if len(cells) else np.flatnonzero(solid)
    estimates = []
    for cell in np.random.default_rng(0).choice(cells, NOISE_WINDOWS):
        starts = np.multiply(np.unravel_index(cell, solid.shape), overview.steps) - NOISE_WINDOW_SIDE // 2
        window = np.array(pixels[tuple(slice(s, s + NOISE_WINDOW_SIDE) for s in starts.clip(0).tolist())], np.float32)
        along = (np.moveaxis(window, axis, 0) for axis in range(window.ndim))
        differences = np.abs(np.concatenate([(lines[2:] - lines[:-2]).ravel() for lines in along]))
        differences = differences[np.isfinite(differences)]
        if len(differences):
            # Edges are left out. Unlike a median, a mean square is not coarsened by whole grey values.
            plain = differences[differences <= 5 * np.median(differences)]
            estimates.append(np.sqrt(np.mean(np.square(plain, dtype=float)) / 2))
    return float(np.median(estimates)) if estimates else 0.0
