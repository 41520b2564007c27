"""Scores of predicted masks against true ones: by pixel, by flaw and by size, with intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flawlens.evaluation.matching import Matching, hit_rule, match
from flawlens.evaluation.resampling import draw_groups, mean_of_known, ratio, with_intervals
from flawlens.units import Spacing

TOLERANCE = 2
SIZE_STEPS = (1, 10, 100, 1000)

Sums = Mapping[str, Any]
"""Counts that add up over images; each is a number, or an array with an entry per resample."""


@dataclass(frozen=True, eq=False)
class ImageScore:
    """`confusion[true, predicted]` counts labelled pixels. `matchings` has an entry per flaw class, from class 1.

    `band_widths` maps the class number of each true band to its (true, predicted) mean width, in mm when `spacing`
    is known and else in pixels. The predicted width is None when the model found no band.
    `true_lengths` are those of the flaws of each matching, in the same unit.
    """

    confusion: np.ndarray
    matchings: list[Matching]
    tolerance: int
    spacing: Spacing | None = None
    band_widths: Mapping[int, tuple[float, float | None]] = field(default_factory=dict)
    true_lengths: Sequence[np.ndarray] = ()


def score_image(
    predicted: np.ndarray,
    truth: np.ndarray,
    valid: np.ndarray | None,
    *,
    class_count: int,
    tolerance: int = TOLERANCE,
    spacing: Spacing | None = None,
) -> ImageScore:
    """Compare two masks of class numbers where `valid` holds. `tolerance` is in pixels along each axis."""
    labelled = truth.size if valid is None else int(np.count_nonzero(valid))
    if valid is not None:
        predicted, truth = predicted * valid, truth * valid
    marked = (predicted | truth) > 0
    cells = truth[marked].astype(np.intp) * class_count + predicted[marked]
    confusion = np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)
    confusion[0, 0] = labelled - len(cells)
    matchings = [
        match(predicted == number, truth == number, tolerance=tolerance, labelled=labelled)
        for number in range(1, class_count)
    ]
    return ImageScore(confusion, matchings, tolerance, spacing)


def summarise(
    scores: Sequence[ImageScore], classes: Sequence[str], *, groups: Sequence[str] | None = None
) -> dict[str, Any]:
    """Pool `scores` into a dictionary that JSON can hold; docs/evaluation.md lists its keys.

    A score with nothing to rest on is None. So is `mean_iou` when the truth holds no flaw at all.
    The 95% intervals come from resampling `groups` (one name per score), or else images.
    """
    in_mm = all(score.spacing for score in scores)
    names, group_of, draws = draw_groups(groups, len(scores))

    def pooled(count: Callable[[ImageScore], Sums]) -> Sums:
        rows = [count(score) for score in scores]
        return {key: draws @ np.bincount(group_of, [row[key] for row in rows]) for key in rows[0]}

    per_class, ious = {}, []
    for number, name in enumerate(classes[1:], start=1):
        sums = pooled(lambda score, number=number: _class_sums(score, number, in_mm))  # type: ignore[misc]
        rates = _class_rates(sums)
        counts = {
            key: int(sums[key][0]) for key in ("flaws", "found", "missed", "false_calls", "bands", "bands_missed")
        }
        per_class[name] = counts | with_intervals(rates) | {"found_by_size": _found_by_size(scores, number)}
        if counts["flaws"]:
            ious.append(rates["iou"])

    pixels = pooled(lambda score: {"right": score.confusion.trace(), "labelled": score.confusion.sum()})
    overall = {
        "mean_iou": mean_of_known(ious, len(draws)),
        "pixel_accuracy": ratio(pixels["right"], pixels["labelled"]),
    }
    return {
        **with_intervals(overall),
        "images": len(scores),
        "sound_images": sum(not score.confusion[1:].any() for score in scores),
        "groups": len(names),
        "tolerance_px": scores[0].tolerance,
        "hit_rule": hit_rule(scores[0].tolerance),
        "size_unit": f"mm{len(scores[0].spacing or ())}" if in_mm else "px",
        "width_unit": "mm" if in_mm else "px",
        "classes": per_class,
        "confusion": np.sum([score.confusion for score in scores], axis=0).tolist(),
    }


def _class_sums(score: ImageScore, number: int, in_mm: bool) -> Sums:
    matching = score.matchings[number - 1]
    true, called = score.confusion[number].sum(), score.confusion[:, number].sum()
    pixel = math.prod(score.spacing) if in_mm and score.spacing else 1
    errors = (matching.called_areas - matching.true_areas)[matching.found] * pixel
    true_width, width = score.band_widths.get(number, (0, None))
    width_error = 0 if width is None else width - true_width
    if score.spacing and not in_mm:
        width_error /= np.mean(score.spacing)
    return {
        "images": 1,
        "true": true,
        "called": called,
        "both": score.confusion[number, number],
        "near_truth": matching.near_truth,
        "near_calls": matching.near_calls,
        "flaws": len(matching.found),
        "found": len(errors),
        "missed": len(matching.missed_boxes),
        "false_calls": len(matching.false_boxes),
        "size_error": np.abs(errors).sum(),
        "size_bias": errors.sum(),
        "found_size": matching.true_areas[matching.found].sum() * pixel,
        "total_error": abs(called - true) * pixel,
        "bands": number in score.band_widths,
        "bands_missed": number in score.band_widths and width is None,
        "width_error": abs(width_error),
        "width_bias": width_error,
    }


def _class_rates(sums: Sums) -> dict[str, np.ndarray]:
    # Without a true pixel, overlap says nothing about a class: only its false calls can be counted.
    true = np.where(sums["true"] > 0, sums["true"], np.nan)
    precision, recall = ratio(sums["near_truth"], sums["called"]), sums["near_calls"] / true
    bands = sums["bands"] - sums["bands_missed"]
    return {
        "iou": sums["both"] / (true + sums["called"] - sums["both"]),
        "dice": 2 * sums["both"] / (true + sums["called"]),
        "precision": precision,
        "recall": recall,
        "f1": np.where(recall == 0, 0, ratio(2 * precision * recall, precision + recall)),
        "found_share": ratio(sums["found"], sums["flaws"]),
        "false_calls_per_image": sums["false_calls"] / sums["images"],
        "size_error": ratio(sums["size_error"], sums["found"]),
        "size_bias": ratio(sums["size_bias"], sums["found"]),
        "relative_size_error": ratio(sums["size_error"], sums["found_size"]),
        "total_size_error": sums["total_error"] / sums["images"],
        "band_width_error": ratio(sums["width_error"], bands),
        "band_width_bias": ratio(sums["width_bias"], bands),
    }


def _found_by_size(scores: Sequence[ImageScore], number: int) -> list[dict[str, int]]:
    """A missed speck and a missed crack weigh the same in the counts; this shows which it was."""
    matchings = [score.matchings[number - 1] for score in scores]
    steps = np.digitize(np.concatenate([matching.true_areas for matching in matchings]), SIZE_STEPS[1:])
    found = np.concatenate([matching.found for matching in matchings])
    return [
        {"from_px": least, "flaws": int((steps == step).sum()), "found": int(found[steps == step].sum())}
        for step, least in enumerate(SIZE_STEPS)
    ]
