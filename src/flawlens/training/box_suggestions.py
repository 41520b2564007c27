"""The settings that suit a data set's boxes."""

from collections.abc import Sequence

import numpy as np

from flawlens.inference.card import Resizing
from flawlens.inference.normalisation import measure_exposure
from flawlens.training.examples import Example
from flawlens.training.plan import Plan, Settings
from flawlens.training.suggestions import suggested_settings
from flawlens.training.survey import SURVEYED_IMAGES, Survey

SMALL_BOX = 12
"""Images are reduced only while nine boxes in ten keep this many pixels a side."""
LARGE_IMAGE_SIDE = 256
BATCH_BY_CROP = {128: 12, 192: 6, 256: 4}
FINAL_SHARE = 0.4
FAINT = 0.02
NOISE_PER_CONTRAST = 3


def suggested_for_boxes(found: Survey, examples: Sequence[Example], wish: Plan) -> Settings:
    flawed = [example for example in examples if len(example.boxes)]
    sides = np.concatenate([example.boxes[:, 2:4] - example.boxes[:, :2] for example in flawed]).clip(1)
    # Every image counts once, or one with hundreds of flaws would decide for all.
    weights = np.concatenate([np.full(len(example.boxes), 1 / len(example.boxes)) for example in flawed])

    def quantiles(values: np.ndarray, shares: Sequence[float]) -> list[float]:
        return np.quantile(values, shares, weights=weights, method="inverted_cdf").tolist()

    sizes = np.sqrt(sides.prod(1))
    room = min(quantiles(sizes, [0.1])[0] / SMALL_BOX, found.sides[0] / LARGE_IMAGE_SIDE)
    scale = wish.scale if "scale" in wish.model_fields_set else 4 if room >= 4 else 2 if room >= 2 else 1
    resizing = Resizing(longer_side=wish.input_size, reduction=scale)
    sizes *= np.concatenate([np.full(len(each.boxes), resizing.zoom(each.mask.shape)) for each in flawed])
    small, typical, large = quantiles(sizes, [0.05, 0.5, 0.95])
    crop = next((side for side in BATCH_BY_CROP if side >= 1.5 * large), max(BATCH_BY_CROP))
    crop = min(crop, min(BATCH_BY_CROP, key=lambda side: abs(side - found.sides[0] * resizing.zoom(found.sides))))
    spots = typical <= crop / 3 and found.normalisation.channels == 1
    contrast = _contrast(flawed)
    ratios = quantiles(sides[:, 1] / sides[:, 0], [1 / 6, 1 / 2, 5 / 6])
    common = suggested_settings(found)
    # A box cannot follow an elastic warp, and fits a turned flaw only roughly. Noise must not drown a faint one.
    augmentation: Settings = {"elastic": 0, "erasing": 0, "shear": 0, "rotation": 10 * spots}
    augmentation["noise"] = min(wish.augmentation.noise, round(NOISE_PER_CONTRAST * contrast, 4))
    return common | {
        "scale": scale,
        "crop": crop,
        "batch_size": BATCH_BY_CROP[crop] if wish.method == "pyramid" else 4,
        "context": 1 if large <= 64 else 2,
        "typical_side": round(typical, 1),
        "anchors": {"size": round(min(max(small, 4), 512), 1), "ratios": sorted({round(r, 2) or 0.01 for r in ratios})},
        "local_contrast": spots and contrast < FAINT and wish.method == "pyramid",
        "transplant": 0.5 * spots,
        "views": 2,
        "balance": True,
        "final_share": FINAL_SHARE,
        "augmentation": common["augmentation"] | augmentation,
    }


def _contrast(flawed: Sequence[Example]) -> float:
    """How much a typical box departs from a plain slope, in deviations of its image."""
    departures = []
    for example in flawed[:: 1 + len(flawed) // SURVEYED_IMAGES]:
        top, left, bottom, right = example.boxes[0, :4].clip(0).astype(int)
        patch = np.atleast_3d(example.scan.pixels[top : bottom + 1, left : right + 1]).mean(-1)
        if patch.size:
            uneven = patch - patch.mean(0) - patch.mean(1, keepdims=True)
            departures.append(uneven.std() / max(measure_exposure(example.scan).deviation, 1e-9))
    return float(np.median(departures or [1]))
