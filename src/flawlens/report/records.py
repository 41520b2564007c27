"""Results as plain data: the record of an image in results.json, and what the Python API returns."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.evaluation.comparison import Score
from flawlens.findings import Finding, Inspection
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


def describe_inspection(scan: Scan, inspection: Inspection, classes: Sequence[str]) -> Record:
    """An image's class is the one that covers most, and its score the best among that class's findings.

    Without findings the class is the background, and the score is the highest probability of any flaw.
    """
    counts = np.bincount([finding.class_number for finding in inspection.findings], minlength=len(classes))
    pixels = {number: _covered(inspection, number) for number in range(1, len(classes))}
    main = max(pixels, key=pixels.__getitem__) if inspection.findings else 0
    scores = [finding.score for finding in inspection.findings if finding.class_number == main]

    unit, pixel_area = ("mm2", math.prod(inspection.spacing)) if inspection.spacing else ("px", 1)
    inspected = (scan.grid[0] - scan.databar_rows) * scan.grid[1]

    def totals(of: str, count: int, covered: int) -> Record:
        return {
            f"findings{of}": int(count),
            f"area{of}_{unit}": covered * pixel_area,
            f"area{of}_percent": 100 * covered / inspected,
        }

    summed = totals("", len(inspection.findings), sum(pixels.values()))
    for number, covered in pixels.items():
        summed |= totals(f"_{classes[number]}", counts[number], covered)
    return {
        "verdict": "review" if inspection.doubts else "measured",
        "class": classes[main],
        "score": round(max(scores) if scores else _highest_score(inspection), 4),
        "error": None,
        "reason": "; ".join(inspection.doubts) or None,
        "shape": scan.grid,
        "spacing_mm": inspection.spacing,
        "notes": scan.notes,
        "totals": _tidy(summed),
        "findings": [_finding_row(finding, classes) for finding in inspection.findings],
        "bands": [{"class": classes[band.class_number]} | _tidy(band.measures) for band in inspection.bands],
    }


def _covered(inspection: Inspection, number: int) -> int:
    if inspection.mask is not None:
        return int(np.count_nonzero(inspection.mask == number))
    boxes = (box for box in inspection.findings if box.class_number == number)
    return sum(math.prod(stop - start for start, stop in zip(box.start, box.stop, strict=True)) for box in boxes)


def _highest_score(inspection: Inspection) -> float:
    if inspection.probabilities is not None:
        return int(inspection.probabilities.max()) / 255
    return max((box.score for box in inspection.candidates), default=0)


def describe_failure(message: str) -> Record:
    empty: Record = {"totals": {}, "findings": [], "bands": []}
    return {"verdict": "error", "class": None, "score": None, "error": message, "reason": None} | empty


def _finding_row(finding: Finding, classes: Sequence[str]) -> Record:
    row: Record = {"class": classes[finding.class_number], "score": round(finding.score, 4)}
    for end, corner in (("min", finding.start), ("max", finding.stop)):
        row |= {f"{axis}_{end}": int(place) for axis, place in zip("xyz", corner[::-1], strict=False)}
    return row | _tidy(finding.measures)


def _tidy(measures: Mapping[str, float]) -> Record:
    """Drop the noise digits of floating point. JSON has no NaN, so a measure that does not exist becomes None."""
    return {
        key: value if isinstance(value, int) else float(f"{value:.9g}") if math.isfinite(value) else None
        for key, value in measures.items()
    }
