"""Scores of an anomaly model, and their wording."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flawlens.datasets.anomaly import Known
from flawlens.evaluation.comparison import Comparison, ImageCall, compare_image, compare_masks
from flawlens.evaluation.false_alarms import LEVELS, level_of, parts_needed, percent
from flawlens.evaluation.resampling import draw_groups, ratio, with_intervals
from flawlens.evaluation.segmentation import TOLERANCE
from flawlens.evaluation.wording import stated
from flawlens.findings import Inspection
from flawlens.inference.card import ModelCard
from flawlens.scan import Scan

Summary = Mapping[str, Any]
ROWS = {
    "Images": ("images", "d"),
    "Above the threshold": ("called_share", ".1%"),
    "Parts with a view above it": ("called_part_share", ".1%"),
    "AUROC against good": ("auroc", ".3f"),
    "Pixel AUROC": ("pixel_auroc", ".3f"),
    "Pixel IoU": ("pixel_iou", ".3f"),
}


def compare(sample: Known, scan: Scan, inspection: Inspection, card: ModelCard) -> Comparison:
    """An image's class says whether it is acceptable, unless rules can be applied to a mask of its flaws."""
    assert inspection.overall
    sound = not sample.image_class
    if sample.mask_reader is None:
        return compare_image(sample.class_name, sound, inspection)
    truth, valid = sample.read_mask()
    comparison = compare_masks(scan, inspection, truth.clip(max=1), valid, class_count=2, tolerance=TOLERANCE)
    codes = np.asarray(inspection.probabilities)[0] + np.uint16(LEVELS) * (truth > 0)
    pixels = np.bincount(codes.ravel() if comparison.valid is None else codes[comparison.valid], minlength=2 * LEVELS)
    call = ImageCall(sample.class_name, sound, inspection.overall, pixels.reshape(2, LEVELS))
    return replace(comparison, fully_labelled=comparison.fully_labelled and bool(sound or comparison.flaws), score=call)


def auroc(sound: np.ndarray, flawed: np.ndarray) -> np.ndarray:
    """The chance that a flawed one scores higher, with ties as half. Counts by level are on the last axis."""
    return ratio((flawed * (sound.cumsum(-1) - sound / 2)).sum(-1), sound.sum(-1) * flawed.sum(-1))


def summarise(calls: Sequence[ImageCall], card: ModelCard, groups: Sequence[str]) -> dict[str, Any]:
    names, group_of, draws = draw_groups(groups, len(calls))
    truths, sound = np.array([call.truth for call in calls]), np.array([call.sound for call in calls], bool)
    levels, threshold = level_of([call.overall.score for call in calls]), calls[0].overall.totals["threshold"]
    above = np.arange(LEVELS) > int(threshold * (LEVELS - 1))

    def image_counts(chosen: np.ndarray) -> np.ndarray:
        """By group and level."""
        counts = np.zeros((len(names), LEVELS))
        np.add.at(counts, (group_of[chosen], levels[chosen]), 1)
        return counts

    def pixel_counts(chosen: np.ndarray) -> np.ndarray:
        """Sound and flawed, by resample and level."""
        counts = np.zeros((2, len(names), LEVELS))
        for index in np.flatnonzero(chosen).tolist():
            if (pixels := calls[index].pixels) is not None:
                counts[:, group_of[index]] += pixels
        return draws @ counts

    def rates(chosen: np.ndarray) -> dict[str, np.ndarray]:
        """Pixel scores are taken over these images and the good ones."""
        counts, (clear, marked) = image_counts(chosen), pixel_counts(chosen | sound)
        union = np.where(marked.any(1), marked.sum(1) + clear @ above, 0)
        return {
            "called_share": ratio(draws @ (counts @ above), draws @ counts.sum(1)),
            "called_part_share": ratio(draws @ (counts @ above > 0), draws @ counts.any(1)),
            "auroc": auroc(draws @ image_counts(sound), draws @ image_counts(chosen & ~sound)),
            "pixel_auroc": auroc(clear, marked),
            "pixel_iou": ratio(marked @ above, union),
        }

    columns = dict.fromkeys([*truths[sound].tolist(), *sorted(truths[~sound].tolist())])
    flawed = rates(~sound)
    overall = {key: flawed[key] for key in ("auroc", "pixel_auroc", "pixel_iou")}
    overall |= {"detection_rate": flawed["called_share"], "false_alarms": rates(sound)["called_share"]}
    return with_intervals(overall) | {
        "task": "anomaly",
        "images": len(calls),
        "groups": len(names),
        "sound_images": int(sound.sum()),
        "sound_groups": len(set(group_of[sound])),
        "threshold": threshold,
        "intended_false_alarms": card.calibration["false_alarms"] if threshold == card.thresholds[0] else None,
        "calibration_parts": card.calibration["parts"],
        "classes": {
            name: with_intervals(rates(truths == name)) | {"images": int(np.sum(truths == name))} for name in columns
        },
    }


def headline(summary: Summary) -> dict[str, str]:
    known = [
        (name, stated(summary, key, form))
        for name, key, form in (
            ("AUROC", "auroc", ".3f"),
            ("Detected", "detection_rate", ".1%"),
            ("False alarms", "false_alarms", ".1%"),
        )
        if summary[key] is not None
    ]
    return dict(known) | {"Threshold": f"{summary['threshold']:g}"}


def score_table(summary: Summary) -> dict[str, list[str]]:
    columns = summary["classes"].values()
    return {
        label: [stated(scores, key, form) for scores in columns]
        for label, (key, form) in ROWS.items()
        if any(scores[key] is not None for scores in columns)
    }


def statements(summary: Summary) -> dict[str, str]:
    sound, flawed = summary["sound_images"], summary["images"] - summary["sound_images"]
    detection, alarms = "Untested: no image is flawed.", "Untested: no image is good."
    if flawed:
        detection = f"{stated(summary, 'detection_rate', '.1%')} of {flawed} flawed images score above the threshold."
    if sound:
        alarms = f"{stated(summary, 'false_alarms', '.1%')} of {sound} good images score above the threshold."
    if rate := summary["intended_false_alarms"]:
        alarms += f" It was set for {percent(rate)}."
        if summary["calibration_parts"] < parts_needed(rate):
            alarms += (
                f" Training had too few good parts for that: {summary['calibration_parts']} of {parts_needed(rate)}."
            )
        if 0 < summary["sound_groups"] < parts_needed(rate):
            alarms += f" The {summary['sound_groups']} good part(s) here are too few to confirm such a rate."
    return {"Detection": detection, "False alarms": alarms}
