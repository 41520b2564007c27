"""The threshold that keeps false alarms to a chosen rate, from the scores of good parts that a model never saw."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flawlens.datasets.problems import counted

LEVELS = 256
HIGHEST_THRESHOLD = 0.9
"""16 deviations above the usual peak. Scores crowd together beyond it, so a higher threshold would pass gross flaws."""
ODDEST = 3
OTHER_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


def level_of(scores: Sequence[float]) -> np.ndarray:
    """Scores come from maps of 8 bits."""
    return np.rint(np.multiply(scores, LEVELS - 1)).astype(int)


def parts_needed(rate: float) -> int:
    return math.ceil(round(1 / rate, 6)) - 1


def threshold_for(scores: Sequence[float], groups: Sequence[str], rate: float) -> float:
    """The lowest at which an image of a new good part is rejected with a chance of at most `rate`.

    This is conformal risk control: each part counts once, with the share of its images that are rejected, and the new
    part is assumed to be rejected. With too few parts for that, the threshold just passes all of them. Whatever the
    rate, it is at most `HIGHEST_THRESHOLD`.
    """
    _, part, views = np.unique(groups, return_inverse=True, return_counts=True)
    at_level = np.bincount(level_of(scores), 1 / views[part], LEVELS)
    rejected = len(views) - at_level.cumsum()
    level = int(np.argmax(rejected <= max(rate * (len(views) + 1) - 1, 0) + 1e-6))
    return min(round((level + 0.5) / (LEVELS - 1), 3), HIGHEST_THRESHOLD)


def calibrate(
    scores: Sequence[float], groups: Sequence[str], names: Sequence[str], rate: float
) -> tuple[float, dict[str, Any]]:
    """The threshold, and the record of it that a model keeps. As many good images go to review as are rejected."""
    parts = len(set(groups))
    worst_views = {groups[index]: index for index in np.argsort(scores)}.values()
    return threshold_for(scores, groups, rate), {
        "review_above": threshold_for(scores, groups, 2 * rate),
        "oddest": {names[i]: round(scores[i], 3) for i in sorted(worst_views, key=lambda i: -scores[i])[:ODDEST]},
        "false_alarms": rate,
        "supported": parts >= parts_needed(rate),
        "stark_images": sum(score > HIGHEST_THRESHOLD for score in scores),
        "parts": parts,
        "images": len(scores),
        "thresholds": [
            [each, threshold_for(scores, groups, each)] for each in OTHER_RATES if parts >= parts_needed(each)
        ],
    }


def calibration_basis(calibration: Mapping[str, Any]) -> str:
    parts, rate = calibration["parts"], calibration["false_alarms"]
    said = f"{counted(calibration['images'], 'image')} of {parts} good parts, each scored without its own part. "
    if calibration["supported"]:
        said += f"The threshold is set on them for {percent(rate)} false alarms."
    else:
        said += (
            f"TOO FEW PARTS for {percent(rate)} false alarms, which takes {parts_needed(rate)}. The threshold just "
            f"passes all of these; expect up to {1 / (parts + 1):.1%}."
        )
    if stark := calibration["stark_images"]:
        said += (
            f" STARK FLAWS seem to show in {counted(stark, 'image')}. Scores above {HIGHEST_THRESHOLD} are rejected "
            "whatever the rate, so if those images are good, false alarms may exceed it."
        )
    if others := calibration["thresholds"]:
        said += f" Thresholds by rate: {', '.join(f'{value:g} for {percent(each)}' for each, value in others)}."
    if parts == calibration["images"]:
        said += " Each image was taken for another part. If some show the same one, name them in a groups.csv."
    oddest = ", ".join(f"{name} ({score:g})" for name, score in calibration["oddest"].items())
    return (
        f"{said} Scores above {calibration['review_above']:g} are reviewed or rejected. The highest were those of "
        f"{oddest}: if such a part is flawed after all, remove it and train again, since it raises the threshold."
    )


def percent(rate: float) -> str:
    return f"{100 * rate:g}%"
