"""Two classical ways to tell solid from pore in FIB-SEM sections (z, y, x), which are milled towards higher z."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

BLUR = 1.0
LEVEL, DARK, BRIGHT, DROP = 0.1, 0.2, 0.25, 0.15
"""Shares of the contrast: within which the face stays, by which a pore is darker or brighter, and of a sharp drop."""


@dataclass(frozen=True)
class Greys:
    """Otsu's `threshold`, the grey value of the cut `face`, and its `contrast` to the darkest pores."""

    threshold: float
    face: float
    contrast: float


def smoothed(sections: np.ndarray) -> np.ndarray:
    """Within each section only, which keeps the drop from one to the next sharp."""
    return ndimage.gaussian_filter(sections, BLUR, output=np.float32, axes=(-2, -1))


def greys_of(sections: np.ndarray) -> Greys | None:
    """None if the sections are blank. The face is the commonest grey among the flatter parts that are not dark."""
    values = smoothed(sections)
    darkest, brightest = np.percentile(values, (1, 99.5)).tolist()
    if darkest == brightest:
        return None
    threshold = float(threshold_otsu(values))
    slope = np.hypot(*np.gradient(values, axis=(1, 2)))
    lit = values >= min(darkest + threshold, 2 * brightest) / 2
    counts, edges = np.histogram(values[lit & (slope <= np.percentile(slope[lit], 30))], 128, (darkest, brightest))
    face = float(edges[ndimage.gaussian_filter1d(counts.astype(float), 2).argmax() + 1])
    return Greys(threshold, face, face - darkest)


def otsu(sections: np.ndarray, greys: Greys) -> np.ndarray:
    return smoothed(sections) > greys.threshold


def morphological(sections: np.ndarray, greys: Greys) -> np.ndarray:
    """After Prill. A structure brightens as milling nears it, stays level while it is cut, and then is suddenly gone.

    Each of these gives markers, and a watershed on the gradient divides the rest between them.
    """
    values = (smoothed(sections) - greys.face) / greys.contrast
    change = np.diff(values, axis=0, append=values[-1:])
    is_last = (change < -DROP) & (change <= ndimage.minimum_filter1d(change, 3, axis=0))
    gone = np.roll(is_last, 1, axis=0)
    gradient = ndimage.morphological_gradient(values, 3)
    on_face = np.abs(values) < LEVEL
    solid = on_face & (is_last | (gradient < 2 * LEVEL))
    pore = (values < -DARK) | (gone & ~on_face) | (values > BRIGHT)
    # Lone markers are noise.
    solid, pore = (ndimage.minimum_filter(marked, (1, 3, 3)) for marked in (solid, pore))
    return watershed(gradient, np.where(pore, 1, 2 * solid)) == 2
