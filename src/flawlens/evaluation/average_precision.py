"""Average precision as COCO defines it, in a form that can be resampled."""

import numpy as np

from flawlens.evaluation.resampling import ratio

IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
SIZES = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
"""Box areas in pixels. Both ends belong to a size."""
MOST_CALLS = 100
CELLS_AT_ONCE = 2_000_000

FALSE, TRUE, IGNORED = 0, 1, 2

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The call, the flaw and the IoU of each overlap, ordered by call and then by flaw."""


def of_size(areas: np.ndarray) -> np.ndarray:
    """Whether each area (row) belongs to each of `SIZES` (column)."""
    least, most = np.transpose(list(SIZES.values()))
    return (areas[:, None] >= least) & (areas[:, None] <= most)


def grade_calls(pairs: Pairs, call_areas: np.ndarray, flaw_areas: np.ndarray) -> np.ndarray:
    """FALSE, TRUE or IGNORED by call, size and IoU, for one class in one image with its calls from best to worst."""
    grades = np.repeat(np.where(of_size(call_areas), FALSE, IGNORED).astype(np.int8)[..., None], len(IOUS), -1)
    counted = of_size(flaw_areas)
    taken = np.zeros((len(flaw_areas), len(SIZES), len(IOUS)), bool)
    calls, flaws, ious = (column[pairs[2] >= IOUS[0]] for column in pairs)
    for call in np.unique(calls):
        own = slice(*np.searchsorted(calls, [call, call + 1]))
        # Reversed, because the last of equally good flaws wins.
        near, iou = flaws[own][::-1], ious[own][::-1, None, None]
        merit = (~taken[near] & (iou >= IOUS)) * (iou + counted[near, :, None])
        size, step = np.nonzero(merit.any(0))
        best = near[merit.argmax(0)[size, step]]
        taken[best, size, step] = True
        grades[call, size, step] = np.where(counted[best, size], TRUE, IGNORED)
    # COCO's limit on calls would cap the recall of an image that has more flaws than that.
    if len(flaw_areas) <= MOST_CALLS:
        grades[MOST_CALLS:] = IGNORED
    return grades


def average_precisions(grades: np.ndarray, groups: np.ndarray, flaws: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """AP by resample and IoU; NaN where there is no flaw.

    `grades` (by call and IoU) and `groups` run from the best call to the worst. `flaws` is the count of each group.
    """
    pieces = np.array_split(draws, min(len(draws), 1 + len(draws) * len(groups) // CELLS_AT_ONCE))
    return np.vstack([_average_precisions(grades, piece[:, groups], piece @ flaws) for piece in pieces])


def _average_precisions(grades: np.ndarray, weights: np.ndarray, flaws: np.ndarray) -> np.ndarray:
    columns = []
    for step, grade in enumerate(grades.T):
        if not step or not np.array_equal(grade == IGNORED, grades[:, step - 1] == IGNORED):
            called = np.cumsum(weights * (grade != IGNORED), 1)
        right = np.cumsum(weights[:, grade == TRUE], 1)
        precision = right / np.maximum(called[:, grade == TRUE], 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        recalls_reached = np.searchsorted(RECALLS, right / np.maximum(flaws, 1)[:, None], "right")
        columns.append((envelope * np.diff(recalls_reached, prepend=0)).sum(1))
    return ratio(np.column_stack(columns), len(RECALLS) * (flaws[:, None] > 0))
