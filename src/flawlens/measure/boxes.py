"""From a detector's many proposals to one measured box per flaw."""

import numpy as np

from flawlens.findings import Finding
from flawlens.measure.moments import pitch_and_unit
from flawlens.units import Spacing

SAME_FLAW = 0.4
"""Two boxes of one class with a higher IoU show the same flaw."""
OTHER_CLASS = 0.7
"""Two boxes of different classes with a higher IoU do."""
NESTED = 0.8
"""So do two of one class when this share of the smaller lies in the larger."""
VOTING = 0.7


def merge_duplicates(
    boxes: np.ndarray, classes: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep the best of each flaw's boxes (y_min, x_min, y_max, x_max), moved to the mean of those close to it."""
    real = np.flatnonzero((boxes[:, 2:] - boxes[:, :2]).min(1) >= 1)
    order = real[np.argsort(boxes[real, 1] + boxes[real, 3], kind="stable")]
    boxes, classes, scores = boxes[order], classes[order], scores[order]
    middles, areas = (boxes[:, 1] + boxes[:, 3]) / 2, (boxes[:, 2:] - boxes[:, :2]).prod(1)
    # Sorted by x, a box's duplicates are in a short stretch, which keeps a crowded image quick.
    reach = 2 * (boxes[:, 3] - boxes[:, 1])
    stretches = np.searchsorted(middles, np.column_stack([middles - reach, middles + reach]))
    tops, lefts, bottoms, rights = boxes.T.copy()
    free = np.ones(len(boxes), bool)
    kept, merged = [], []
    for best in np.argsort(-scores, kind="stable").tolist():
        if not free[best]:
            continue
        near = stretches[best, 0] + free[slice(*stretches[best])].nonzero()[0]
        top, left, bottom, right = boxes[best].tolist()
        heights = np.minimum(bottoms[near], bottom) - np.maximum(tops[near], top)
        near, heights = near[heights > 0], heights[heights > 0]
        shared = heights * np.maximum(np.minimum(rights[near], right) - np.maximum(lefts[near], left), 0)
        iou, alike = shared / (areas[near] + areas[best] - shared), classes[near] == classes[best]
        nested = shared > NESTED * np.minimum(areas[near], areas[best])
        free[near[(iou > OTHER_CLASS) | alike & ((iou > SAME_FLAW) | nested)]] = False
        voters = near[alike & (iou > VOTING)]
        kept.append(best)
        weights = scores[voters] ** 2
        merged.append(weights @ boxes[voters] / weights.sum())
    return np.reshape(merged, (-1, 4)), classes[kept], scores[kept]


def measure_boxes(
    boxes: np.ndarray, classes: np.ndarray, scores: np.ndarray, *, grid: tuple[int, int], spacing: Spacing | None
) -> list[Finding]:
    """Boxes are rounded to whole pixels first. The measures are those of the box, not of the flaw inside it."""
    pitch, unit = pitch_and_unit(spacing)
    start, stop = np.split(np.floor(boxes + 0.5).astype(int), 2, axis=1)
    sides = (stop - start) * pitch
    columns = {
        "area_mm2" if spacing else "area_px": sides.prod(1),
        f"length_{unit}": sides.max(1),
        f"width_max_{unit}": sides.min(1),
        "x_centre_px": (start + stop - 1)[:, 1] / 2,
        "y_centre_px": (start + stop - 1)[:, 0] / 2,
        "touches_border": ((start == 0) | (stop == grid)).any(1).astype(int),
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    measures = (dict(zip(columns, row, strict=True)) for row in rows)
    corners = (map(tuple, corner.tolist()) for corner in (start, stop))
    return list(map(Finding, classes.tolist(), scores.tolist(), *corners, measures))
