"""The settings that suit a surveyed data set."""

import math

import numpy as np

from flawlens.training.plan import Settings
from flawlens.training.survey import Survey

LARGE_IMAGE_PIXELS = 1_500_000
WIDE_FLAW = 16
BATCH_BY_CROP = {128: 8, 192: 6, 256: 4}
FEW_IMAGES = 8
STRONG_AUGMENTATION = {"zoom": 0.45, "rotation": 25, "shear": 0.2, "elastic": 6, "brightness": 0.8, "contrast": 0.5}
UPSIDE_DOWN_SHARE = 0.15
LARGEST_SPECK = 16


def suggested_settings(found: Survey) -> Settings:
    thinnest = min(each.width for each in found.classes if each)
    crop = min(BATCH_BY_CROP, key=lambda size: abs(size - found.sides[0]))
    (darkest, _, brightest), contrast = found.normalisation.means, found.normalisation.deviations[1]
    augmentation = dict(STRONG_AUGMENTATION) if found.image_count < FEW_IMAGES else {}
    for axis in found.layer_axes.values():
        # Beside a layer, direction has a meaning: a crack runs across it, and the substrate lies below.
        augmentation |= {"transpose": 0, ("flip_x", "flip_y")[axis]: UPSIDE_DOWN_SHARE}
    return {
        # Grey values identify a material, unless the exposure changes them more than the material does.
        "normalise": "scan" if brightest - darkest > 2 * contrast else "fixed",
        "scale": 2 if thinnest >= WIDE_FLAW and math.prod(found.sides) >= LARGE_IMAGE_PIXELS else 1,
        # Filters learnt on photos tell apart no other channels than red, green and blue.
        "frozen": 2 if found.normalisation.channels in (1, 3) else 0,
        "crop": crop,
        "batch_size": BATCH_BY_CROP[crop],
        "augmentation": augmentation,
    }


def smallest_areas(found: Survey) -> tuple[int, ...]:
    """Per class, the area below which a region is a speck: far smaller than any small flaw that was labelled."""
    return tuple(int(np.clip(each.small_area / 3, 1, LARGEST_SPECK)) if each else 1 for each in found.classes)
