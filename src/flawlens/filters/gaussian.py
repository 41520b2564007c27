"""The weights of a Gaussian blur."""

import numpy as np


def radius(sigma: float) -> int:
    return int(3 * sigma + 0.5)


def gaussian_taps(sigma: float) -> np.ndarray:
    taps = np.exp(-0.5 * (np.arange(-radius(sigma), radius(sigma) + 1) / max(sigma, 1e-3)) ** 2)
    return taps / taps.sum()
