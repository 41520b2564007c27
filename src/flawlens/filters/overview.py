"""A bounded sample of a scan of any size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from flawlens.errors import ImageError
from flawlens.filters.morphology import grown, hull
from flawlens.scan import Pixels
from flawlens.units import elongations

MOST_CELLS = {2: 512**2, 3: 128**3}


@dataclass(frozen=True, eq=False)
class Overview:
    """One voxel from the middle of each cell of `steps` voxels. Cells are as near to cubes as whole steps allow.

    `smooth` averages each sample with its neighbours. `measured` is False on and beside the constant that fills
    the corners outside a reconstruction circle, and on values that are not numbers, which are `missing`.
    """

    samples: np.ndarray
    smooth: np.ndarray
    measured: np.ndarray
    missing: np.ndarray
    steps: tuple[int, ...]
    cell_size: np.ndarray


def read_overview(pixels: Pixels, spacing: Sequence[float] | None) -> Overview:
    shape = np.array(pixels.shape)
    voxel = elongations(spacing, len(shape))
    steps, side = np.ones(len(shape), int), 1.0
    while math.prod(-(-shape // steps)) > MOST_CELLS[len(shape)]:
        side *= 1.05
        steps = np.clip(np.round(side / voxel), 1, shape).astype(int)
    samples = np.array(pixels[tuple(slice((step - 1) // 2, None, step) for step in steps.tolist())], np.float32)

    finite = np.isfinite(samples)
    if not finite.any():
        raise ImageError("The scan holds no numbers. Check the reconstruction.")
    samples[~finite] = samples[finite].min()
    measured = ~grown(~finite | _corner_fill(samples), 2)
    smooth = ndimage.uniform_filter(samples, 3)
    return Overview(samples, smooth, measured, ~finite, tuple(steps.tolist()), steps * voxel)


def _corner_fill(samples: np.ndarray) -> np.ndarray:
    """Where the scan has the one value that nearly all corners of its slices share and that its middle lacks."""
    middle = samples[tuple(slice(n // 4, n - n // 4) for n in samples.shape)]
    for slices in [np.moveaxis(samples, axis, 0) for axis in range(3)] if samples.ndim == 3 else [samples]:
        corners = slices[..., [0, 0, -1, -1], [0, -1, 0, -1]]
        value = np.median(corners)
        if (corners == value).mean() > 0.9 and (middle == value).mean() < 0.05:
            # Where air is clipped, pores and cracks have that value too.
            return (samples == value) & grown(~hull(samples != value), 2)
    return np.zeros(samples.shape, bool)
