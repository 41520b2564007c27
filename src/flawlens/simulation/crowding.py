"""Tightly packed aggregate. The darker mortar between its grains forms sheets, which are easily taken for cracks."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from flawlens.simulation.background import Background
from flawlens.simulation.fields import log_uniform, smooth_field


def crowded(rng: np.random.Generator, background: Background) -> Background:
    """For simulated concrete, with air at 0 and paste at 1. The median grey value stays about the same."""
    shape = background.pixels.shape

    def field(cell: float) -> np.ndarray:
        return smooth_field(rng, shape, (cell * rng.uniform(0.7, 1.5, len(shape))).tolist())

    size = log_uniform(rng, 10, 60)
    # Stones lie to both sides of a random surface; sand fills part of the gap, and keeps off the stones.
    gap = np.abs(field(size)) - rng.uniform(0.1, 0.7) * (1 + 0.6 * field(size / 2))
    sand = (field(log_uniform(rng, 2.5, 8)) > rng.uniform(-0.1, 1.2)) & (gap < -rng.uniform(0, 0.15))
    grains = np.where(gap > 0, 1 + 0.25 * field(size), rng.uniform(0.4, 1) * sand).astype(np.float32)
    grains = ndimage.gaussian_filter(grains, background.blur)
    change = rng.uniform(0.1, 0.33) * (grains - np.median(grains[(slice(None, None, 4),) * len(shape)]))
    # Pores and outside air stay as they are.
    return replace(background, pixels=background.pixels + change * np.clip(2 * background.pixels - 0.5, 0, 1))
