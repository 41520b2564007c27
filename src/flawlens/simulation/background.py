"""A scan that cracks can be put into, with what must be known of it to do so without a trace."""

from dataclasses import dataclass, replace

import numpy as np

from flawlens.blocks import Window
from flawlens.filters.levels import GreyLevels
from flawlens.filters.morphology import grown
from flawlens.filters.specimen import RIM_VOXELS, find_specimen

LAGS = 4
"""Noise is taken to be unrelated at this distance in voxels."""
SAMPLES, LEAST_PORE_LINES = 100_000, 500
BLURS = (0.5, 1.5)


@dataclass(frozen=True)
class Background:
    """`inside` marks the specimen, or is None when it fills the scan.

    `air`, `material` and the deviation `noise` are grey values. White noise filtered with `noise_kernel` is
    correlated like the scan's. `blur` is the scanner's Gaussian blur in voxels.
    """

    pixels: np.ndarray
    inside: np.ndarray | None
    air: float
    material: float
    noise: float
    noise_kernel: np.ndarray
    blur: float

    def __getitem__(self, window: Window) -> "Background":
        return replace(self, pixels=self.pixels[window], inside=None if self.inside is None else self.inside[window])


def measured(pixels: np.ndarray) -> Background:
    """A whole grey scan as a background."""
    specimen = find_specimen(pixels, None)
    return in_specimen(pixels, specimen.inside(tuple(slice(0, length) for length in pixels.shape)), specimen.levels)


def in_specimen(pixels: np.ndarray, core: np.ndarray, levels: GreyLevels) -> Background:
    """`core` is the specimen without its rim, through which a crack goes on to the surface."""
    inside = core if core.all() else core | (grown(core, RIM_VOXELS + 4) & (pixels > levels.halfway))
    return with_noise_measured(pixels, inside, levels.air, levels.material)


def with_noise_measured(pixels: np.ndarray, inside: np.ndarray, air: float, material: float) -> Background:
    """The noise is that of the air pores. Where they are too few or clipped, it is the material's, texture and all."""
    starts = np.random.default_rng(0).integers(np.subtract(pixels.shape, LAGS), size=(SAMPLES, pixels.ndim))
    variograms = _variograms([_lines(pixels, inside, starts[: SAMPLES // 8], axis) for axis in range(pixels.ndim)])
    deep = starts
    # A start is judged by the voxels around it, since judging it by its own value would bias the noise.
    for step in np.vstack([np.eye(pixels.ndim, dtype=int), -np.eye(pixels.ndim, dtype=int)]):
        around = np.clip(deep + (LAGS // 2 + 2) * step, 0, np.subtract(pixels.shape, 1))
        deep = deep[pixels[tuple(around.T)] < air + 0.35 * (material - air)]
    deep = deep[(deep >= LAGS // 2).all(1)][: SAMPLES // 8]
    pores = [
        _lines(pixels, inside, deep - LAGS // 2 * step, axis)
        for axis, step in enumerate(np.eye(pixels.ndim, dtype=int))
    ]
    if all(each.shape[1] >= LEAST_PORE_LINES and (each == each.min()).mean() < 0.02 for each in pores):
        variograms = min(variograms, _variograms(pores), key=np.sum)
    variance = float(variograms[:, -1].mean())
    correlations = np.clip(1 - variograms[:, :-1] / max(variance, 1e-30), -0.5, 0.98)
    # Noise that went through a Gaussian blur s has the correlation exp(-1 / (4 s²)) between neighbours.
    blur = np.sqrt(-0.25 / np.log(max(correlations[:, 0].mean(), 0.01)))
    return Background(pixels, inside, air, material, variance**0.5, _kernel(correlations), float(np.clip(blur, *BLURS)))


def _lines(pixels: np.ndarray, inside: np.ndarray, starts: np.ndarray, axis: int) -> np.ndarray:
    """(LAGS + 1, count) grey values along an axis, for the lines that lie in the specimen."""
    places = tuple(start + (own == axis) * np.arange(LAGS + 1)[:, None] for own, start in enumerate(starts.T))
    values = pixels[places].astype(float)
    return values[:, (inside[places] & np.isfinite(values)).all(0)]


def _variograms(lines_by_axis: list[np.ndarray]) -> np.ndarray:
    """Half the mean squared difference, by axis and lag from 1, away from the edges of pores and grains."""
    variograms = np.zeros((len(lines_by_axis), LAGS))
    for variogram, lines in zip(variograms, lines_by_axis, strict=True):
        spread = np.ptp(lines, axis=0)
        if spread.any():
            # Noise alone hardly ever spreads so far.
            plain = lines[:, spread <= 2.6 * np.median(spread[spread > 0])]
            variogram[:] = [(plain[lag:] - plain[:-lag]).var() / 2 for lag in range(1, LAGS + 1)]
    return variograms


def _kernel(correlations: np.ndarray) -> np.ndarray:
    """The filter that gives white noise these correlations, by axis and lag from 1.

    Between the axes they are interpolated by direction. A separable filter would leave streaks along the axes.
    """
    axes = len(correlations)
    squares = (np.indices((4 * LAGS + 1,) * axes) - 2 * LAGS) ** 2
    radii, shares = squares.sum(0), squares + 1e-9
    lags, profiles = np.arange(LAGS + 1) ** 2, [np.r_[1, each, 0] for each in correlations]
    # Logarithms against squared distance make this exact for a Gaussian blur. Sharpening adds a negative part.
    logarithms = [np.interp(radii, lags, np.log(each.clip(1e-3))) for each in profiles]
    troughs = [np.interp(radii, lags, each.clip(max=0)) for each in profiles]
    covariance = (np.exp(np.average(logarithms, 0, shares)) + np.average(troughs, 0, shares)) * (radii < LAGS**2)
    kernel = np.fft.fftshift(np.fft.ifftn(np.sqrt(np.fft.fftn(np.fft.ifftshift(covariance)).real.clip(0))).real)
    return kernel[(slice(LAGS, -LAGS),) * axes]
