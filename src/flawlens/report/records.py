"""Results as plain data: the record of an image in results.json, and what the Python API returns."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.evaluation.segmentation import ImageScore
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
    part: str | None
    totals: dict[str, Any]
    pixel_hash: str | None = field(repr=False)
    inspection: Inspection | None = field(repr=False)
    comparison: ImageScore | None = field(repr=False)

    @classmethod
    def of(cls, record: Record, inspection: Inspection | None, comparison: ImageScore | None) -> "ImageResult":
        return cls(
            record["image"],
            record["verdict"],
            record["class"],
            record["score"],
            record["error"],
            record["reason"],
            record["part"],
            record["totals"],
            record.get("pixel_hash"),
            inspection,
            comparison,
        )


@dataclass(frozen=True, eq=False)
class Results:
    """What `inspect` and `evaluate` return. `summary` holds the scores of an evaluation, and is otherwise empty."""

    images: list[ImageResult] = field(repr=False)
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
    pixels = {number: int(np.count_nonzero(inspection.mask == number)) for number in range(1, len(classes))}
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
        "score": round(max(scores) if scores else int(inspection.probabilities.max()) / 255, 4),
        "error": None,
        "reason": "; ".join(inspection.doubts) or None,
        "shape": scan.grid,
        "spacing_mm": inspection.spacing,
        "notes": scan.notes,
        "totals": _tidy(summed),
        "findings": [_finding_row(finding, classes) for finding in inspection.findings],
        "bands": [{"class": classes[band.class_number]} | _tidy(band.measures) for band in inspection.bands],
    }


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


def part_rows(images: Sequence[ImageResult]) -> list[Record]:
    """One verdict per part: the worst of its views. An image in no group is a part of its own."""
    if not any(image.part for image in images):
        return []
    parts = defaultdict(list)
    for image in images:
        parts[image.part or image.name].append(image)
    rows = []
    for part, views in parts.items():
        clearest = max(views, key=lambda view: (view.totals.get("findings", 0) > 0, view.score or 0))
        rows.append(
            {
                "part": part,
                "verdict": max((view.verdict for view in views), key=("measured", "review", "error").index),
                "class": clearest.class_name,
                "score": clearest.score,
                "images": len(views),
                "errors": sum(view.verdict == "error" for view in views),
                "findings": sum(view.totals.get("findings", 0) for view in views),
            }
        )
    return rows
