"""A few numbers that say what kind of picture an image is, from a bounded sample of it."""

import math

import numpy as np

from flawlens.inference.normalisation import LUMINANCE
from flawlens.scan import Scan

PATCH = 32
PATCHES_A_SIDE = 8
FAINTEST = 1e-4
"""Detail below this share of the image's contrast counts as none."""


def signature(scan: Scan) -> dict[str, float] | None:
    """Traits that do not change with brightness, contrast, bit depth, flips or quarter turns.

    Shares run from 0 to 1, and the rest are in octaves. Texture is the median over patches at full resolution, so a
    flaw that covers less than half of the image hardly moves it. Volumes and tiny images have no signature.
    """
    if len(scan.grid) != 2:
        return None
    rows, columns = scan.grid[0] - scan.databar_rows, scan.grid[1]
    if min(rows, columns) < PATCH:
        return None
    tops, lefts = (np.linspace(0, length - PATCH, PATCHES_A_SIDE).astype(int).tolist() for length in (rows, columns))
    sample = np.array([scan.pixels[top : top + PATCH, left : left + PATCH] for top in tops for left in lefts])
    sample = np.nan_to_num(sample.astype(np.float64), posinf=0, neginf=0)
    patches = sample if scan.channels == 1 else sample @ LUMINANCE if scan.channels == 3 else sample.mean(-1)
    mosaic = patches.reshape(len(tops), len(lefts), PATCH, PATCH).swapaxes(1, 2).reshape(len(tops) * PATCH, -1)
    flat = np.ptp(patches, axis=(1, 2)) == 0
    black, white = patches == patches.min(), patches == patches.max()
    traits = {
        "flat": flat.mean(),
        "clipped": np.mean(black | white),
        "black": black.mean(),
        "white": white.mean(),
        # Beside white air a part is dark. What overexposure spares is nearly white too.
        "glare": np.abs(patches).mean() / (np.abs(patches).max() or 1) if white.mean() > 0.25 else 0,
        "dropout": max(_dropout(mosaic), _dropout(mosaic.T)),
        "colour": np.median(_saturation(sample[:, ::4, ::4])) if scan.channels == 3 else 0,
    }
    if not flat.all():
        traits |= _texture(patches[~flat])
    return {name: float(value) for name, value in traits.items()}


def _saturation(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = np.abs(np.moveaxis(pixels, -1, 0))
    most, least = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    return (most - least) / np.where(most > 0, most, 1)


def _dropout(mosaic: np.ndarray) -> float:
    """The share of rows in bands of one value that end abruptly. Air beside a part ends along its outline instead."""
    even = np.ptp(mosaic, axis=1) == 0
    lost = 0
    for start, stop in np.flatnonzero(np.diff(even, prepend=False, append=False)).reshape(-1, 2):
        borders = [(row, inner) for row, inner in ((start - 1, start), (stop, stop - 1)) if 0 <= row < len(even)]
        if any(np.mean(mosaic[row] != mosaic[inner]) > 0.9 for row, inner in borders):
            lost += stop - start
    return lost / len(even)


def _texture(patches: np.ndarray) -> dict[str, float]:
    lower, upper = np.percentile(patches[:, ::4, ::4], [25, 75])
    patches = patches / (upper - lower or np.ptp(patches))
    # Second differences are blind to a slope in brightness. Differenced both ways, little but noise is left.
    grain = _strength(np.diff(np.diff(patches, 2, axis=1), 2, axis=2)) / 6
    bands, direction = [], _direction(patches)
    for _ in range(4):
        bands.append(np.hypot(*(_strength(np.diff(patches, 2, axis=axis)) for axis in (1, 2))) / math.sqrt(12))
        patches = np.mean([patches[:, row::2, column::2] for row in (0, 1) for column in (0, 1)], axis=0)
    noise, fine, middle, _, coarse = np.log2(np.array([grain, *bands]) + FAINTEST)
    busiest = coarse >= np.percentile(coarse, 75)
    return {
        "noise": np.median(noise),
        "texture": np.median(middle),
        "fineness": np.median(fine - coarse),
        "sharpness": np.median((middle - coarse)[busiest]),
        "variety": np.std(coarse),
        "streaks": np.median(np.abs(direction)),
        "alignment": np.abs(direction.mean()),
    }


def _direction(patches: np.ndarray) -> np.ndarray:
    """Per patch, a complex number at twice the angle of its detail, whose length is 1 if that runs only one way."""
    across, down = np.diff(patches, axis=2), np.diff(patches, axis=1)
    steps = across[:, 1:] + across[:, :-1] + 1j * (down[..., 1:] + down[..., :-1])
    steps -= steps.mean((1, 2), keepdims=True)
    return np.square(steps).mean((1, 2)) / (np.square(np.abs(steps)).mean((1, 2)) + FAINTEST**2)


def _strength(details: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(details).mean((1, 2)))
