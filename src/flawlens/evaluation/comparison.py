"""One inspection set against its labels."""

from dataclasses import dataclass, replace

import numpy as np

from flawlens.errors import ImageError
from flawlens.evaluation.segmentation import ImageScore, score_image
from flawlens.findings import Band, Inspection
from flawlens.measure.edges import measure_bands
from flawlens.scan import Scan


@dataclass(frozen=True, eq=False)
class Comparison:
    """`valid` marks the pixels that count, and is None when all do. `truth` is background elsewhere."""

    truth: np.ndarray
    valid: np.ndarray | None
    true_bands: list[Band]
    score: ImageScore

    @property
    def totals(self) -> dict[str, float | None]:
        """This image's own figures. Its IoU is the mean over the classes in its labels or among its calls."""
        confusion, matchings = self.score.confusion, self.score.matchings
        both = confusion.diagonal()[1:]
        either = (confusion.sum(0) + confusion.sum(1))[1:] - both
        return {
            "iou": float(np.mean(both[either > 0] / either[either > 0])) if either.any() else None,
            "found": sum(int(matching.found.sum()) for matching in matchings),
            "missed": sum(len(matching.missed_boxes) for matching in matchings),
            "false_calls": sum(len(matching.false_boxes) for matching in matchings),
        }


def compare(
    scan: Scan, inspection: Inspection, truth: np.ndarray, valid: np.ndarray | None, *, tolerance: int
) -> Comparison:
    """Unlabelled pixels and the data bar are left out."""
    if truth.shape != scan.grid:
        raise ImageError(f"{scan.name} has the shape {scan.grid} and its labels {truth.shape}. Label it at full size.")
    specimen_rows = scan.grid[0] - scan.databar_rows
    fully_labelled = valid is None or bool(valid[:specimen_rows].all())
    if scan.databar_rows:
        valid = np.ones(scan.grid, bool) if valid is None else valid.copy()
        valid[specimen_rows:] = False
    if valid is not None:
        truth = truth * valid
    class_count = len(inspection.probabilities) + 1
    score = score_image(
        inspection.mask, truth, valid, class_count=class_count, tolerance=tolerance, spacing=inspection.spacing
    )
    # The true width of a band is unknown where part of it may be unlabelled.
    true_bands = measure_bands(truth, spacing=inspection.spacing) if fully_labelled else []
    called = {band.class_number: float(band.widths.mean()) for band in inspection.bands}
    widths = {band.class_number: (float(band.widths.mean()), called.get(band.class_number)) for band in true_bands}
    return Comparison(truth, valid, true_bands, replace(score, band_widths=widths))
