"""A scan that cracks can be put into, with what must be known of it to do so without a trace."""

from dataclasses import dataclass, replace

import numpy as np

from flawlens.blocks import Window

LAGS = 4
"""Noise is taken to be unrelated at this distance in voxels."""
SAMPLES = 30_000
BLURS = (0.5, 1.5)


@dataclass(frozen=True)
class Background:
    """`inside` marks the specimen, or is None when it fills the scan.

    `air`, `material` and the deviation `noise` are grey values. White noise filtered with `noise_taps` along each
    axis is correlated like the scan's. `blur` is the scanner's Gaussian blur in voxels.
    """

    pixels: np.ndarray
    inside: np.ndarray | None
    air: float
    material: float
    noise: float
    noise_taps: tuple[np.ndarray, ...]
    blur: float

    def __getitem__(self, window: Window) -> "Background":
        return replace(self, pixels=self.pixels[window], inside=None if self.inside is None else self.inside[window])


def measured(pixels: np.ndarray) -> Background:
    """A whole grey scan as a background."""
    from flawlens.filters.specimen import find_specimen

    specimen = find_specimen(pixels, None)
    inside = specimen.inside(tuple(slice(0, length) for length in pixels.shape))
    return with_noise_measured(pixels, inside, specimen.levels.air, specimen.levels.material)


def with_noise_measured(pixels: np.ndarray, inside: np.ndarray, air: float, material: float) -> Background:
    variograms = _variograms(pixels, inside)
    variance = float(variograms[:, -1].mean())
    correlations = np.clip(1 - variograms[:, :-1] / max(variance, 1e-30), -0.5, 0.98)
    # Noise that went through a Gaussian blur s has the correlation exp(-1 / (4 s²)) between neighbours.
    blur = np.sqrt(-0.25 / np.log(max(correlations[:, 0].mean(), 0.01)))
    taps = tuple(map(_taps, correlations))
    return Background(pixels, inside, air, material, variance**0.5, taps, float(np.clip(blur, *BLURS)))


def _variograms(pixels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Half the mean squared difference, by axis and lag from 1, away from the edges of pores and grains."""
    starts = np.random.default_rng(0).integers(np.subtract(pixels.shape, LAGS), size=(SAMPLES, pixels.ndim))
    variograms = np.zeros((pixels.ndim, LAGS))
    for axis, step in enumerate(np.eye(pixels.ndim, dtype=int)):
        lines = tuple(start + along * np.arange(LAGS + 1)[:, None] for start, along in zip(starts.T, step, strict=True))
        values = pixels[lines][:, inside[lines].all(0)].astype(float)
        if not values.size:
            continue
        differences = values[1:] - values[0]
        spread = np.ptp(values, axis=0)
        # Noise alone hardly ever spreads so far.
        plain = spread <= 2.6 * np.median(spread[spread > 0] if spread.any() else spread)
        variograms[axis] = differences[:, plain].var(1) / 2
    return variograms


def _taps(correlations: np.ndarray) -> np.ndarray:
    """The symmetric filter that gives white noise these correlations at lags from 1."""
    circle = np.r_[1, correlations, np.zeros(4 * LAGS + 1), correlations[::-1]]
    taps = np.fft.ifft(np.sqrt(np.fft.fft(circle).real.clip(0))).real
    return np.r_[taps[1 - LAGS :], taps[:LAGS]]
