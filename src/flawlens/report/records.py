"""Results as plain data: the record of an image in results.json, and what the Python API returns."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.blocks import Block
from flawlens.evaluation.comparison import Score
from flawlens.findings import Inspection, Overall
from flawlens.inference.engine import Engine
from flawlens.inference.prediction import highest
from flawlens.report.rows import FindingRows, tidy
from flawlens.scan import Scan

RESULTS_FILE = "results.json"

Record = dict[str, Any]


@dataclass(frozen=True, eq=False, slots=True)
class ImageResult:
    """A row of images.csv. `inspection` (mask, probability maps, bands) is kept only when no folder is written."""

    name: str
    verdict: str
    class_name: str | None
    score: float | None
    error: str | None
    reason: str | None
    rule: str | None
    part: str | None
    totals: dict[str, Any]
    pixel_hash: str | None = field(repr=False)
    inspection: Inspection | None = field(repr=False)
    comparison: Score | None = field(repr=False)

    @property
    def is_judged(self) -> bool:
        """Whether rules or the labels say if it is acceptable."""
        return bool(self.rule) or "verdict_by_labels" in self.totals

    @classmethod
    def of(cls, record: Record, inspection: Inspection | None, comparison: Score | None) -> "ImageResult":
        return cls(
            record["image"],
            record["verdict"],
            record["class"],
            record["score"],
            record["error"],
            record["reason"],
            record.get("rule"),
            record["part"],
            record["totals"],
            record.get("pixel_hash"),
            inspection,
            comparison,
        )


@dataclass(frozen=True, eq=False)
class Results:
    """What `inspect` and `evaluate` return. `summary` holds the scores of an evaluation, and is otherwise empty.

    `parts` are the rows of parts.csv.
    """

    images: list[ImageResult] = field(repr=False)
    parts: list[Record] = field(repr=False)
    folder: Path | None
    report: Path | None
    summary: dict[str, Any] = field(repr=False)
    _records: list[Record] = field(repr=False)

    @property
    def errors(self) -> list[ImageResult]:
        return [image for image in self.images if image.verdict == "error"]

    @cached_property
    def findings(self) -> list[Record]:
        """The rows of findings.csv, ready for `pandas.DataFrame`."""
        records = json.loads((self.folder / RESULTS_FILE).read_bytes())["images"] if self.folder else self._records
        return [{"image": record["image"]} | row for record in records for row in record["findings"]]


def describe_inspection(scan: Scan, inspection: Inspection, classes: Sequence[str], engine: Engine) -> Record:
    findings, overall, totals = inspection.findings, inspection.overall, {}
    if overall is None or inspection.mask is not None:
        by_findings = _by_findings(scan, inspection, classes, engine)
        overall, totals = overall or by_findings, by_findings.totals
    return {
        "verdict": "review" if inspection.doubts else overall.verdict,
        "class": classes[overall.class_number],
        "score": round(overall.score, 4),
        "error": None,
        "reason": "; ".join(inspection.doubts) or overall.reason,
        "shape": scan.grid,
        "spacing_mm": inspection.spacing,
        "notes": scan.notes,
        "totals": tidy((inspection.pores.totals if inspection.pores else {}) | totals | overall.totals),
        "findings": FindingRows(findings, classes),
        "bands": [{"class": classes[band.class_number]} | tidy(band.measures) for band in inspection.bands],
    }


def _by_findings(scan: Scan, inspection: Inspection, classes: Sequence[str], engine: Engine) -> Overall:
    """An image's class is the one that covers most, and its score the best among that class's findings.

    Without findings the class is the background, and the score is the highest probability of any flaw.
    """
    findings = inspection.findings
    if volume := inspection.volume:
        numbers, scores = volume.findings.class_numbers, volume.findings.scores
        covered, totals = np.bincount(numbers, volume.findings.voxels), volume.totals(classes)
    else:
        numbers, scores = np.array([f.class_number for f in findings], int), np.array([f.score for f in findings])
        covered = _covered(inspection, len(classes), engine)
        totals = _areas(scan, classes, np.bincount(numbers, minlength=len(classes)), covered)
    main = int(covered.argmax()) if findings else 0
    score = float(scores[numbers == main].max()) if main else _highest_score(inspection, engine)
    return Overall(main, score, "measured", totals=totals)


def _areas(scan: Scan, classes: Sequence[str], counts: np.ndarray, covered: np.ndarray) -> Record:
    unit, pixel_area = ("mm2", math.prod(scan.spacing)) if scan.spacing else ("px", 1)
    inspected = (scan.grid[0] - scan.databar_rows) * scan.grid[1]

    def totals(of: str, count: int, pixels: int) -> Record:
        return {
            f"findings{of}": int(count),
            f"area{of}_{unit}": int(pixels) * pixel_area,
            f"area{of}_percent": 100 * int(pixels) / inspected,
        }

    summed = totals("", counts.sum(), covered.sum())
    for number, name in enumerate(classes[1:], 1):
        summed |= totals(f"_{name}", counts[number], covered[number])
    return summed


def _covered(inspection: Inspection, class_count: int, engine: Engine) -> np.ndarray:
    """The pixels of each flaw class, by class number."""
    if (mask := inspection.mask) is None:
        covered = np.zeros(class_count, int)
        for box in inspection.findings:
            covered[box.class_number] += math.prod(stop - at for at, stop in zip(box.start, box.stop, strict=True))
        return covered

    def count(block: Block) -> list[int]:
        values = mask[block.core]
        return [0, *(int(np.count_nonzero(values == number)) for number in range(1, class_count))]

    return np.sum(engine.gather("areas", count, mask.shape, bytes_per_pixel=2), axis=0)


def _highest_score(inspection: Inspection, engine: Engine) -> float:
    if (maps := inspection.probabilities) is None:
        return max((box.score for box in inspection.candidates), default=0)
    return highest(maps, engine)


def describe_failure(message: str) -> Record:
    empty: Record = {"totals": {}, "findings": [], "bands": []}
    return {"verdict": "error", "class": None, "score": None, "error": message, "reason": None} | empty
