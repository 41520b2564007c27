"""Measure the noise of a CT scan, and make more like it."""

import math

import numpy as np
from scipy import fft

LAGS = 4
"""Noise is taken to be unrelated at this distance in voxels."""
MOST_SEARCHED, MOST_LINES, LEAST_PORE_LINES = 2**21, 8000, 300


def measure_noise(
    pixels: np.ndarray, inside: np.ndarray, air: float, material: float
) -> tuple[float, float, np.ndarray]:
    """The deviation in the material and in air, and the correlations by axis and lag from 1.

    The plainest parts of the material stand in for the air pores where these are too few or clipped.
    A place is judged by the voxels around it, since judging it by its own values would bias the noise.
    """
    rng, shape = np.random.default_rng(0), np.array(pixels.shape)
    places = rng.integers(shape, size=(4 * MOST_LINES, pixels.ndim))
    places = places[inside[tuple(places.T)]]
    plainest = places[np.argsort(np.ptp(_around(pixels, places), axis=0))[: len(places) // 4]]
    variograms = of_material = _variograms(_lines(pixels, inside, plainest))

    step, dark = math.ceil((pixels.size / MOST_SEARCHED) ** (1 / pixels.ndim)), air + 0.35 * (material - air)
    sparse = (slice(None, None, step),) * pixels.ndim
    places = step * np.argwhere((pixels[sparse] < dark) & inside[sparse])
    places = places[:: 1 + len(places) // (8 * MOST_LINES)]
    pores = _lines(pixels, inside, places[_around(pixels, places).max(0) < dark])
    if all(each.shape[1] >= LEAST_PORE_LINES and (each == each.min()).mean() < 0.02 for each in pores):
        variograms = min(variograms, _variograms(pores), key=np.sum)
    variance = float(variograms[:, -1].mean())
    correlations = np.clip(1 - variograms[:, :-1] / max(variance, 1e-30), -0.5, 0.98)
    return float(of_material[:, -1].mean()) ** 0.5, variance**0.5, correlations


def noise_like(rng: np.random.Generator, shape: list[int], kernel: np.ndarray) -> np.ndarray:
    """White noise filtered with `kernel`: periodic, of unit deviation, and of `shape` or slightly larger."""
    shape = [fft.next_fast_len(length, real=True) for length in shape]
    response = fft.rfftn((kernel / np.linalg.norm(kernel)).astype(np.float32), shape)
    return fft.irfftn(response * fft.rfftn(rng.standard_normal(shape, np.float32)), shape)


def _at(values: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(offsets, places). Beyond the scan's faces, the faces' values hold."""
    indices = [own + offset[:, None] for own, offset in zip(places.T, offsets.T, strict=True)]
    return values[tuple(each.clip(0, length - 1) for each, length in zip(indices, values.shape, strict=True))]


def _around(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    steps = LAGS * np.eye(pixels.ndim, dtype=int)
    return _at(pixels, places, np.vstack([steps, -steps])).astype(np.float32)


def _lines(pixels: np.ndarray, inside: np.ndarray, middles: np.ndarray) -> list[np.ndarray]:
    """For each axis, (LAGS + 1, count) grey values of the lines that lie in the specimen."""
    reach, lines = LAGS // 2, []
    for axis, step in enumerate(np.eye(pixels.ndim, dtype=int)):
        whole = middles[(middles[:, axis] >= reach) & (middles[:, axis] < pixels.shape[axis] - reach)]
        offsets = np.outer(np.arange(-reach, reach + 1), step)
        values = _at(pixels, whole, offsets).astype(float)
        lines.append(values[:, (_at(inside, whole, offsets) & np.isfinite(values)).all(0)])
    return lines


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


def kernel_for(correlations: np.ndarray) -> np.ndarray:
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
