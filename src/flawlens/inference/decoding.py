"""From probability maps to class numbers."""

from collections.abc import Sequence

import numpy as np

from flawlens.blocks import blocks
from flawlens.measure.regions import drop_specks

CACHED_PIXELS = 512 * 512


def decode(probabilities: np.ndarray, thresholds: Sequence[float], min_areas: Sequence[int]) -> np.ndarray:
    """The mask of a scan. Both sequences have an entry per flaw class."""
    mask = classify(probabilities, thresholds)
    if max(min_areas) > 1:
        drop_specks(mask, (0, *min_areas))
    return mask


def classify(probabilities: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """A class beats the background where its share of the two exceeds its threshold; the clearest winner is taken.

    With one flaw class that is a plain threshold, and with all thresholds at 0.5 it is the most probable class.
    """
    if len(thresholds) == 1:
        return (probabilities[0] > int(thresholds[0] * 255)).view(np.uint8)
    mask = np.zeros(probabilities.shape[1:], np.uint8)
    for block in blocks(mask.shape, round(CACHED_PIXELS ** (1 / mask.ndim))):
        maps = probabilities[:, *block.core].astype(np.float32)
        best = np.maximum(255 - maps.sum(0), 0)
        for number, (found, threshold) in enumerate(zip(maps, thresholds, strict=True), 1):
            found *= (1 - threshold) / threshold
            np.copyto(mask[block.core], number, where=found > best)
            np.maximum(best, found, out=best)
    return mask
