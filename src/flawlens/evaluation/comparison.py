"""One inspection set against its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from flawlens.errors import ImageError
from flawlens.evaluation.box_matching import BoxScore, score_boxes
from flawlens.evaluation.segmentation import ImageScore, score_image
from flawlens.findings import Band, Finding, Inspection, Overall
from flawlens.measure.boxes import measure_boxes
from flawlens.measure.edges import measure_bands
from flawlens.measure.moments import pitch_and_unit
from flawlens.measure.regions import measure_regions
from flawlens.scan import Scan
from flawlens.units import Spacing

if TYPE_CHECKING:
    from flawlens.datasets import Box


class ImageCall(NamedTuple):
    """What was made of a whole image of the class `truth`. `sound` is None where no class is the good one.

    `pixels` counts the sound and the flawed pixels (rows) at each level of the map, where there is a mask.
    """

    truth: str
    sound: bool | None
    overall: Overall
    pixels: np.ndarray | None = None


Score = ImageScore | BoxScore | ImageCall


class Fault(NamedTuple):
    """A flaw that was "missed", or a "false" call. `box` is (*start, *stop). `score` is None where there is none."""

    kind: str
    class_number: int
    box: tuple[int, ...]
    score: float | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """`flaws` are the labelled ones, measured as findings are. `truth` is their mask, or None for a detector.

    `valid` marks the pixels that count, and is None when all do.
    """

    truth: np.ndarray | None
    valid: np.ndarray | None
    fully_labelled: bool
    flaws: Sequence[Finding]
    true_bands: list[Band]
    faults: list[Fault]
    score: Score

    @property
    def totals(self) -> dict[str, float | str | None]:
        """This image's own figures. Its IoU is the mean over the classes in its labels or among its calls."""
        if isinstance(self.score, ImageCall):
            due = {} if self.score.sound is None else {"verdict_by_labels": "accept" if self.score.sound else "reject"}
            return {"true_class": self.score.truth, **due}
        missed = sum(fault.kind == "missed" for fault in self.faults)
        counts = {"found": len(self.flaws) - missed, "missed": missed, "false_calls": len(self.faults) - missed}
        if isinstance(self.score, BoxScore):
            return dict(counts)
        confusion = self.score.confusion
        both = confusion.diagonal()[1:]
        either = (confusion.sum(0) + confusion.sum(1))[1:] - both
        return {"iou": float(np.mean(both[either > 0] / either[either > 0])) if either.any() else None, **counts}


def compare_masks(
    scan: Scan, inspection: Inspection, truth: np.ndarray, valid: np.ndarray | None, *, class_count: int, tolerance: int
) -> Comparison:
    """Unlabelled pixels and the data bar are left out."""
    require_size(scan, truth)
    specimen_rows = scan.grid[0] - scan.databar_rows
    fully_labelled = valid is None or bool(valid[:specimen_rows].all())
    if scan.databar_rows:
        valid = np.ones(scan.grid, bool) if valid is None else valid.copy()
        valid[specimen_rows:] = False
    if valid is not None:
        truth = truth * valid
    spacing, mask = inspection.spacing, np.asarray(inspection.mask)
    score = score_image(mask, truth, valid, class_count=class_count, tolerance=tolerance, spacing=spacing)
    flaws = _measured(truth, spacing)
    # The true width of a band is unknown where part of it may be unlabelled.
    true_bands = measure_bands(truth, flaws, spacing=spacing) if fully_labelled and truth.ndim == 2 else []
    called = {band.class_number: float(band.widths.mean()) for band in inspection.bands}
    widths = {band.class_number: (float(band.widths.mean()), called.get(band.class_number)) for band in true_bands}

    length = f"length_{pitch_and_unit(spacing)[1]}"
    lengths = {(flaw.class_number, *flaw.start, *flaw.stop): flaw.measures[length] for flaw in flaws}
    scores = {(call.class_number, *call.start, *call.stop): call.score for call in inspection.findings}
    matchings = list(enumerate(score.matchings, start=1))
    true_lengths = [np.array([lengths[n, *box] for box in each.true_boxes.tolist()]) for n, each in matchings]
    faults = [
        Fault(kind, number, tuple(box), scores.get((number, *box)))
        for number, matching in matchings
        for kind, boxes in (("missed", matching.missed_boxes), ("false", matching.false_boxes))
        for box in boxes.tolist()
    ]
    score = replace(score, band_widths=widths, true_lengths=true_lengths)
    return Comparison(truth, valid, fully_labelled, flaws, true_bands, faults, score)


def compare_boxes(
    scan: Scan, inspection: Inspection, truth: Sequence["Box"], valid: np.ndarray | None, thresholds: Sequence[float]
) -> Comparison:
    """A call whose middle is an unlabelled pixel is left out."""
    calls = [*inspection.findings, *inspection.candidates]
    if valid is not None:
        require_size(scan, valid)
        calls = [call for call in calls if valid[*(np.add(call.start, call.stop) // 2)]]
    score = score_boxes(calls, truth, class_count=len(thresholds) + 1, spacing=inspection.spacing)
    faults: list[Fault] = []
    for number, (matching, threshold) in enumerate(zip(score.matchings, thresholds, strict=True), start=1):
        for kind, boxes, scores, wrong in (
            ("missed", matching.flaws, matching.found_at, matching.missed(threshold)),
            ("false", matching.calls, matching.scores, matching.false(threshold)),
        ):
            pairs = zip(boxes[wrong].round().astype(int).tolist(), scores[wrong].tolist(), strict=True)
            faults += (Fault(kind, number, tuple(box), best or None) for box, best in pairs)
    corners = np.array([(*box.start, *box.stop) for box in truth]).reshape(-1, 4)
    classes = np.array([box.class_number for box in truth])
    flaws = measure_boxes(
        corners, classes, np.ones(len(truth)), grid=(scan.grid[0], scan.grid[1]), spacing=inspection.spacing
    )
    return Comparison(None, valid, valid is None, flaws, [], faults, score)


def compare_image(truth: str, sound: bool | None, inspection: Inspection) -> Comparison:
    """A class does not say where the flaws are, so only a sound image is fully labelled."""
    assert inspection.overall
    return Comparison(None, None, bool(sound), [], [], [], ImageCall(truth, sound, inspection.overall))


def _measured(truth: np.ndarray, spacing: Spacing | None) -> Sequence[Finding]:
    if truth.ndim == 2:
        return measure_regions(truth, spacing=spacing)
    from flawlens.measure.volumes import measure_volume  # Numba, which an image need not wait for.

    return measure_volume(truth, spacing=spacing).findings


def require_size(scan: Scan, labels: np.ndarray) -> None:
    if labels.shape != scan.grid:
        raise ImageError(f"{scan.name} has the shape {scan.grid} and its labels {labels.shape}. Label it at full size.")
