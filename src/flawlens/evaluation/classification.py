"""Scores of a classifier. Classes count alike, however rare: plain accuracy rewards calling everything good."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flawlens.datasets import Sample
from flawlens.evaluation.comparison import Comparison, ImageCall, compare_image
from flawlens.evaluation.resampling import draw_groups, mean_of_known, ratio, with_intervals
from flawlens.evaluation.wording import stated
from flawlens.findings import Inspection
from flawlens.inference.card import ModelCard
from flawlens.scan import Scan

Summary = Mapping[str, Any]


def compare(sample: Sample, scan: Scan, inspection: Inspection, card: ModelCard) -> Comparison:
    number, good = sample.image_class or 0, card.calibration["good"]
    return compare_image(card.classes[number], number in good if good else None, inspection)


def summarise(calls: Sequence[ImageCall], card: ModelCard, groups: Sequence[str]) -> dict[str, Any]:
    """An image that goes to review counts as its likeliest class, so that reviewing cannot raise a score."""
    truth = np.array([card.classes.index(call.truth) for call in calls])
    called = np.array([call.overall.class_number for call in calls])
    reviewed = np.array([call.overall.verdict == "review" for call in calls])
    scores = np.array([call.overall.score for call in calls])
    numbers = sorted({*card.calibration["learnt"], *truth.tolist()})
    names, group_of, draws = draw_groups(groups, len(calls))

    def share(values: np.ndarray, among: np.ndarray) -> np.ndarray:
        above, below = (draws @ np.bincount(group_of, part, len(names)) for part in (values * among, among))
        return ratio(above, below)

    def balanced(values: np.ndarray) -> np.ndarray:
        return mean_of_known([share(values, truth == number) for number in numbers], len(draws))

    right, everywhere = called == truth, np.ones(len(calls), bool)
    per_class = {
        card.classes[number]: with_intervals(
            {"recall": share(right, truth == number), "precision": share(right, called == number)}
        )
        | {"images": int(np.sum(truth == number)), "reviews": int(np.sum(reviewed & (truth == number)))}
        for number in numbers
    }
    rates = {
        "balanced_accuracy": balanced(right),
        "accuracy": share(right, everywhere),
        "mean_score": balanced(scores),
        "right_when_decided": share(right, ~reviewed),
        "right_when_reviewed": share(right, reviewed),
    }
    return with_intervals(rates) | {
        "task": card.task,
        "images": len(calls),
        "groups": len(names),
        "sound_images": sum(bool(call.sound) for call in calls) if card.calibration["good"] else None,
        "reviews": int(reviewed.sum()),
        "classes": per_class,
        "confusion": {
            card.classes[row]: {card.classes[at]: int(np.sum((truth == row) & (called == at))) for at in numbers}
            for row in numbers
        },
    }


def headline(summary: Summary) -> dict[str, str]:
    return {"Balanced accuracy": stated(summary, "balanced_accuracy", ".3f")}


def score_table(summary: Summary) -> dict[str, list[str]]:
    rows = {
        "Recall": ("recall", ".2f"),
        "Precision": ("precision", ".2f"),
        "Images": ("images", "d"),
        "To review": ("reviews", "d"),
    }
    return {label: [stated(scores, *row) for scores in summary["classes"].values()] for label, row in rows.items()}


def statements(summary: Summary) -> dict[str, str]:
    commonest = max(scores["images"] for scores in summary["classes"].values()) / summary["images"]
    said = {
        "Accuracy": f"{summary['accuracy']:.1%}, where always naming the commonest class would give {commonest:.1%}.",
        "Scores": f"With all classes counted alike, the mean score is {summary['mean_score']:.2f}, and "
        f"{summary['balanced_accuracy']:.0%} of the calls are right.",
    }
    if 0 < summary["reviews"] < summary["images"]:
        said["Review"] = (
            f"{summary['reviews']} of {summary['images']} images. {summary['right_when_reviewed']:.0%} of those calls "
            f"are right, and {summary['right_when_decided']:.0%} of the others."
        )
    if untested := [name for name, scores in summary["classes"].items() if not scores["images"]]:
        said["Untested"] = f"No image shows {', '.join(untested)}, so the balanced accuracy leaves that out."
    return said
