"""Flaws of one crop, blended into another with the texture around them.

`transplants` lifts a faint flaw off a smooth background. A knot has none: the grain bends around it.
"""

from functools import partial

import cv2
import numpy as np

STRETCH = 0.5
"""Along each axis, as a natural logarithm."""
GAINS = (0.5, 1.3)
RIM = 13
MOST_UNLIKE = 1.5
"""Between the two surroundings, in deviations. A greater step leads off the part."""


def graft(image: np.ndarray, mask: np.ndarray, donor: np.ndarray, flaws: np.ndarray, rng: np.random.Generator) -> None:
    """Add the `flaws` of `donor` to a square crop of the same size, stretched and made paler or stronger."""
    stretch = np.exp(rng.uniform(-STRETCH, STRETCH, 2))
    matrix = np.column_stack([np.diag(stretch), (1 - stretch) * len(mask) / 2])
    warp = partial(cv2.warpAffine, M=matrix, dsize=mask.shape, borderMode=cv2.BORDER_REFLECT)
    donor, flaws = warp(donor).reshape(image.shape), warp(flaws, flags=cv2.INTER_NEAREST)
    share = cv2.blur(cv2.dilate(np.sign(flaws), np.ones((RIM, RIM), np.uint8)).astype(np.float32), (RIM, RIM))
    rim = (share > 0) & (flaws == 0)
    if not rim.any() or mask[share > 0].any():
        return
    there, here = donor[rim].mean(0), image[rim].mean(0)
    if np.abs(there - here).max() < MOST_UNLIKE:
        image += share[..., None] * (here + (donor - there) * rng.uniform(*GAINS) - image)
        mask += flaws
