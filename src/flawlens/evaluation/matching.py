"""Match the calls of a model to the true flaws of one class."""

from dataclasses import dataclass

import cv2
import numpy as np

from flawlens.blocks import Window

LEAST_SHARE = 0.25


def hit_rule(tolerance: int) -> str:
    return (
        f"A call is false when less than {LEAST_SHARE:.0%} of it lies within {tolerance} px of a true flaw of its "
        f"class. A flaw is found when at least {LEAST_SHARE:.0%} of it lies within {tolerance} px of calls that are "
        "not false. A call over several flaws counts for one only, unless its share on target is more than halfway "
        "from chance to 100%."
    )


@dataclass(frozen=True, eq=False)
class Matching:
    """How one class fared in one image. Areas are in pixels; boxes are rows of (*start, *stop) in axis order.

    `true_areas`, `called_areas`, `true_boxes` and `found` have an entry per true flaw. A call over several flaws
    shares its area between them. `near_truth` counts called pixels within the tolerance of a flaw, and `near_calls`
    the reverse.
    """

    true_areas: np.ndarray
    called_areas: np.ndarray
    true_boxes: np.ndarray
    found: np.ndarray
    false_boxes: np.ndarray
    near_truth: int
    near_calls: int

    @property
    def missed_boxes(self) -> np.ndarray:
        return self.true_boxes[~self.found]


def match(called: np.ndarray, true: np.ndarray, *, tolerance: int, labelled: int) -> Matching:
    """Apply `hit_rule` to two boolean masks, in an image with `labelled` pixels that count."""
    window = _occupied(called | true, tolerance)
    called, true, corner = called[window], true[window], [side.start for side in window] * 2
    calls, call_areas, call_boxes = _regions(called)
    flaws, flaw_areas, flaw_boxes = _regions(true)
    near_truth = _grown(true.view(np.uint8), tolerance).view(bool)
    on_target = np.bincount(calls[near_truth & called] - 1, minlength=len(call_areas))
    share = on_target / call_areas
    # A blob over the whole image is on target as often as chance has it; a precise call is halfway from there to 1.
    precise = share > (1 + np.count_nonzero(near_truth) / max(labelled, 1)) / 2
    # Among flaws so dense that every pixel is near one, only exact overlap can tell the two apart.
    exact = np.bincount(calls[true & called] - 1, minlength=len(call_areas)) / call_areas
    precise |= exact > (1 + flaw_areas.sum() / max(labelled, 1)) / 2

    under = calls[true]
    nearest = np.where(under > 0, under, _grown(calls.astype(np.float32), tolerance)[true].astype(under.dtype))
    reached = nearest > 0
    pairs, overlap = np.unique(
        (flaws[true][reached] - 1).astype(np.int64) << 32 | nearest[reached] - 1, return_counts=True
    )
    flaw, call = pairs >> 32, pairs & 0xFFFFFFFF

    by_overlap = np.argsort(-overlap, kind="stable")
    main = np.zeros(len(pairs), bool)
    main[by_overlap[np.unique(call[by_overlap], return_index=True)[1]]] = True
    credited = (share[call] >= LEAST_SHARE) & (main | precise[call])
    flaw, call, overlap = flaw[credited], call[credited], overlap[credited]

    found = np.bincount(flaw, overlap, len(flaw_areas)) >= LEAST_SHARE * flaw_areas
    portions = call_areas[call] * overlap / np.bincount(call, overlap)[call]
    return Matching(
        true_areas=flaw_areas,
        called_areas=np.bincount(flaw, portions, len(flaw_areas)),
        found=found,
        true_boxes=flaw_boxes + corner,
        false_boxes=call_boxes[share < LEAST_SHARE] + corner,
        near_truth=int(on_target.sum()),
        near_calls=int(reached.sum()),
    )


def _occupied(mask: np.ndarray, margin: int) -> Window:
    """The box around all that is marked, with a margin. Working on that alone saves most of the time."""
    window = []
    for axis in range(mask.ndim):
        places = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        window.append(slice(max(places[0] - margin, 0), places[-1] + margin + 1) if places.size else slice(0, 1))
    return tuple(window)


# OpenCV is several times faster than SciPy at both of these, but stops at two axes.


def _regions(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels from 1, areas and boxes of the regions whose pixels touch at least by a corner."""
    if mask.ndim == 2:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
        x, y, width, height, areas = stats[1:].T
        return labels, areas.copy(), np.column_stack([y, x, y + height, x + width])
    from scipy import ndimage

    labels, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    boxes = [[s.start for s in box] + [s.stop for s in box] for box in ndimage.find_objects(labels)]
    return labels, np.bincount(labels[mask])[1:], np.array(boxes, int).reshape(-1, 2 * mask.ndim)


def _grown(values: np.ndarray, reach: int) -> np.ndarray:
    if values.ndim == 2:
        return cv2.dilate(values, np.ones((2 * reach + 1,) * 2, np.uint8))
    from scipy import ndimage

    return ndimage.maximum_filter(values, 2 * reach + 1)
