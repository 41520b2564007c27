"""Scores on square cells, of which each counts as flawed when it touches a flaw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flawlens.evaluation.comparison import Comparison, compare_masks, require_size
from flawlens.evaluation.resampling import draw_groups, ratio, with_intervals
from flawlens.evaluation.segmentation import ImageScore, summarise
from flawlens.findings import Inspection
from flawlens.inference.decoding import classify
from flawlens.scan import Scan

THRESHOLDS = np.arange(1, 50) / 50
COUNTS = ("cells_found", "cells_missed", "false_cells")
RECALL_WEIGHT = 2
"""In the F-score by which a threshold is chosen, a missed cell weighs this many false ones."""
AS_GOOD = 0.98


@dataclass(frozen=True, eq=False)
class Cells:
    """An image with one entry per cell. `probabilities` has a map per flaw class, scaled to 0..255."""

    probabilities: np.ndarray
    truth: np.ndarray
    valid: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, mask: np.ndarray, valid: np.ndarray | None, cell: int) -> "Cells":
        return cls(probabilities[:, ::cell, ::cell].copy(), *labels_by_cell(mask, valid, cell))

    def counts(self, thresholds: Sequence[float]) -> np.ndarray:
        """The `COUNTS` of each flaw class."""
        numbers = np.arange(1, len(thresholds) + 1)[:, None]
        called, true = (each[self.valid] == numbers for each in (classify(self.probabilities, thresholds), self.truth))
        return np.stack([called & true, ~called & true, called & ~true], -1).sum(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class CellScore(ImageScore):
    cells: Cells


def touched(mask: np.ndarray, cell: int) -> np.ndarray:
    """The highest value in each cell. Cells start at the top left, and the last ones may be cut short."""
    for axis in (-2, -1):
        mask = np.maximum.reduceat(mask, np.arange(0, mask.shape[axis], cell), axis)
    return mask


def labels_by_cell(mask: np.ndarray, valid: np.ndarray | None, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Classes and validity. A cell that is partly unlabelled counts only when its labelled part touches a flaw."""
    truth = touched(mask if valid is None else mask * valid, cell)
    return truth, np.ones(truth.shape, bool) if valid is None else ~touched(~valid, cell) | (truth > 0)


def on_pixels(values: np.ndarray, cell: int, grid: Sequence[int]) -> np.ndarray:
    return np.ascontiguousarray(values.repeat(cell, 0).repeat(cell, 1)[: grid[0], : grid[1]])


def compare_cells(
    scan: Scan,
    inspection: Inspection,
    truth: np.ndarray,
    valid: np.ndarray | None,
    *,
    class_count: int,
    tolerance: int,
    cell: int,
) -> Comparison:
    """Like `compare_masks`, with each labelled flaw grown to the cells that it touches."""
    require_size(scan, truth)
    rows = slice(scan.grid[0] - scan.databar_rows)
    probabilities = np.asarray(inspection.probabilities)[:, rows]
    cells = Cells.of(probabilities, truth[rows], None if valid is None else valid[rows], cell)
    below = ((0, scan.databar_rows), (0, 0))
    truth, known = (np.pad(on_pixels(each, cell, truth[rows].shape), below) for each in (cells.truth, cells.valid))
    comparison = compare_masks(
        scan, inspection, truth, None if valid is None else known, class_count=class_count, tolerance=tolerance
    )
    return replace(comparison, score=CellScore(**vars(comparison.score), cells=cells))


def summarise_cells(
    scores: Sequence[CellScore],
    classes: Sequence[str],
    thresholds: Sequence[float],
    *,
    cell: int,
    groups: Sequence[str] | None = None,
) -> dict[str, Any]:
    """The summary of a segmenter, with the scores by cell added: of each class, and of all classes pooled."""
    summary, images = summarise(scores, classes, groups=groups), [score.cells for score in scores]
    names, group_of, draws = draw_groups(groups, len(scores))
    by_group = np.zeros((len(names), len(thresholds), len(COUNTS)))
    np.add.at(by_group, group_of, [each.counts(thresholds) for each in images])
    counts, curves = np.tensordot(draws, by_group, 1), _curves(images, len(thresholds))

    def with_cells(scores: Mapping[str, Any], counts: np.ndarray) -> dict[str, Any]:
        rates = with_intervals(cell_rates(*counts.T))
        totals = dict(zip(COUNTS, counts[0].astype(int).tolist(), strict=True))
        return {**scores, **totals, **rates, "intervals": scores["intervals"] | rates["intervals"]}

    for index, name in enumerate(classes[1:]):
        curve = {"threshold": THRESHOLDS.tolist()} | dict(zip(COUNTS, curves[index].T.tolist(), strict=True))
        own = with_cells(summary["classes"][name], counts[:, index])
        summary["classes"][name] = own | {"threshold": thresholds[index], "cell_curve": curve}
    return with_cells(summary, counts.sum(1)) | {
        "cell_px": cell,
        "cells": sum(int(each.valid.sum()) for each in images),
    }


def cell_rates(found: np.ndarray, missed: np.ndarray, false: np.ndarray) -> dict[str, np.ndarray]:
    return {"cell_recall": ratio(found, found + missed), "cell_precision": ratio(found, found + false)}


def choose_cell_thresholds(images: Sequence[Cells], class_count: int) -> tuple[float, ...]:
    """Per class, the middle one of the thresholds whose F-score is about the best. The very best is mostly noise."""
    chosen = []
    for found, missed, false in _curves(images, class_count - 1).swapaxes(1, 2):
        merit = found / np.maximum((1 + RECALL_WEIGHT) * found + RECALL_WEIGHT * missed + false, 1)
        good = THRESHOLDS[merit >= AS_GOOD * merit.max()]
        chosen.append(float(good[len(good) // 2]))
    return tuple(chosen)


def _curves(images: Sequence[Cells], flaw_classes: int) -> np.ndarray:
    """The `COUNTS` by flaw class and by each of the `THRESHOLDS`, which all classes share."""
    return np.stack([sum(each.counts([at] * flaw_classes) for each in images) for at in THRESHOLDS.tolist()], 1)
