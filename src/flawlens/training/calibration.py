"""Choose each class's threshold on validation pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawlens.inference.decoding import classify
from flawlens.units import Spacing

CANDIDATES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
EVEN = 4
SAMPLED_PIXELS = 3_000_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What a network that never saw this piece of an image made of it, beside the truth."""

    probabilities: np.ndarray
    mask: np.ndarray
    valid: np.ndarray | None
    spacing: Spacing | None = None


def choose_thresholds(held_out: Sequence[HeldOut], class_count: int) -> tuple[float, ...]:
    """The threshold nearest to 0.5 whose IoU is within one standard error of the best.

    With little validation data the best threshold is mostly noise, and then this rule stays at 0.5.
    """
    step = 1 + sum(piece.mask.size for piece in held_out) // SAMPLED_PIXELS
    counts = np.array([_overlaps(piece, class_count, step) for piece in held_out], float)
    resampled = np.random.default_rng(0).multinomial(len(counts), [1 / len(counts)] * len(counts), 200)
    overlap, union = np.moveaxis(np.tensordot(np.vstack([np.ones(len(counts)), resampled]), counts, 1), -1, 0)
    thresholds = []
    for iou in np.moveaxis(overlap / np.maximum(union, 1), 1, 0):
        shortfall = iou[:, [iou[0].argmax()]] - iou
        good_enough = np.flatnonzero(
            shortfall[0] <= np.maximum(shortfall[1:].std(0), 0.02 * iou[0].max() * (1 - iou[0].max()))
        )
        thresholds.append(float(CANDIDATES[good_enough[np.abs(good_enough - EVEN).argmin()]]))
    return tuple(thresholds)


def _overlaps(piece: HeldOut, class_count: int, step: int) -> np.ndarray:
    """Intersection and union on the last axis, by flaw class and candidate."""
    keep = slice(None, None, step) if piece.valid is None else np.flatnonzero(piece.valid)[::step]
    maps, truth = piece.probabilities.reshape(class_count - 1, -1)[:, keep], piece.mask.ravel()[keep]
    # Plain background is the same under every candidate.
    contested = (truth > 0) | (maps.sum(0) >= int(255 * CANDIDATES[0]))
    maps, truth = maps[:, contested], truth[contested]
    counts = np.zeros((class_count - 1, len(CANDIDATES), 2), int)
    for row, column in np.ndindex(counts.shape[:2]):
        thresholds = [CANDIDATES[column] if other == row else 0.5 for other in range(class_count - 1)]
        found, true = classify(maps, thresholds) == row + 1, truth == row + 1
        counts[row, column] = np.count_nonzero(found & true), np.count_nonzero(found | true)
    return counts
