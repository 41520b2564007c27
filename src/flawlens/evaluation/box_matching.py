"""Match a detector's calls to the labelled boxes of one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flawlens.evaluation.average_precision import CELLS_AT_ONCE, grade_calls
from flawlens.findings import Finding
from flawlens.units import Spacing

if TYPE_CHECKING:
    from flawlens.datasets import Box

LEAST_IOU = 0.2
LEAST_INSIDE = 0.5
HIT_RULE = (
    f"A call hits a labelled box of its class when their IoU is at least {LEAST_IOU}, or when at least "
    f"{LEAST_INSIDE:.0%} of the call lies inside that box. A flaw is found when a call at or above the threshold hits "
    "it, and such a call is false when it hits nothing."
)


@dataclass(frozen=True, eq=False)
class BoxMatching:
    """One class in one image, for every threshold at once. Boxes are rows of (*start, *stop) in axis order.

    `calls` run from best to worst, with their `scores`, whether each `hits` a flaw, and their COCO `grades`.
    `found_at` is the best score that hits each of `flaws`, or 0, and `sized_at` the same among the calls that are at
    least half as long as the flaw.
    """

    calls: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    grades: np.ndarray
    flaws: np.ndarray
    found_at: np.ndarray
    sized_at: np.ndarray

    def missed(self, threshold: float) -> np.ndarray:
        return self.found_at < threshold

    def undersized(self, threshold: float) -> np.ndarray:
        """Found, but so short that a limit on size could let the flaw through."""
        return ~self.missed(threshold) & (self.sized_at < threshold)

    def false(self, threshold: float) -> np.ndarray:
        return (self.scores >= threshold) & ~self.hits


@dataclass(frozen=True, eq=False)
class BoxScore:
    """`matchings` has an entry per flaw class, from class 1."""

    matchings: list[BoxMatching]
    spacing: Spacing | None = None


def score_boxes(
    calls: Sequence[Finding], truth: Sequence["Box"], *, class_count: int, spacing: Spacing | None = None
) -> BoxScore:
    """`calls` include those below the threshold, without which the curves and AP would be cut short."""
    ranked = sorted(calls, key=lambda call: -call.score)
    matchings = [
        _match([call for call in ranked if call.class_number == n], [box for box in truth if box.class_number == n])
        for n in range(1, class_count)
    ]
    return BoxScore(matchings, spacing)


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def _match(ranked: Sequence[Finding], truth: Sequence["Box"]) -> BoxMatching:
    calls, flaws = (np.array([(*b.start, *b.stop) for b in each], float).reshape(-1, 4) for each in (ranked, truth))
    scores, call_areas, flaw_areas = np.array([call.score for call in ranked]), box_areas(calls), box_areas(flaws)
    call, flaw = _overlapping(calls, flaws)
    shared = (np.minimum(calls[call, 2:], flaws[flaw, 2:]) - np.maximum(calls[call, :2], flaws[flaw, :2])).prod(1)
    iou = shared / (call_areas[call] + flaw_areas[flaw] - shared)
    hit = (iou >= LEAST_IOU) | (shared >= LEAST_INSIDE * call_areas[call])
    call_lengths, flaw_lengths = ((boxes[:, 2:] - boxes[:, :2]).max(1) for boxes in (calls, flaws))
    found_at, sized_at = np.zeros((2, len(flaws)))
    for best, counted in ((found_at, hit), (sized_at, hit & (2 * call_lengths[call] >= flaw_lengths[flaw]))):
        np.maximum.at(best, flaw[counted], scores[call[counted]])
    hits = np.bincount(call[hit], minlength=len(calls)) > 0
    grades = grade_calls((call, flaw, iou), call_areas, flaw_areas)
    return BoxMatching(calls, scores, hits, grades, flaws, found_at, sized_at)


def _overlapping(calls: np.ndarray, flaws: np.ndarray) -> np.ndarray:
    """The numbers of the calls, and of the flaws that they overlap."""
    pairs = []
    for some in np.array_split(np.arange(len(calls)), 1 + len(calls) * len(flaws) // CELLS_AT_ONCE):
        top, left, bottom, right = calls[some].T[..., None]
        meet = (top < flaws[:, 2]) & (left < flaws[:, 3]) & (bottom > flaws[:, 0]) & (right > flaws[:, 1])
        call, flaw = np.nonzero(meet)
        pairs.append((some[call], flaw))
    return np.hstack(pairs)
