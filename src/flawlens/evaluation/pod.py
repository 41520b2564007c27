"""Probability of detection against flaw size, stated only as far as the data support it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import bdtr, betaincinv

from flawlens.evaluation.box_matching import BoxScore
from flawlens.evaluation.logistic import CONFIDENCE, Fit, chances_at, size_at
from flawlens.evaluation.resampling import FEWEST_FOR_INTERVALS
from flawlens.evaluation.segmentation import ImageScore

FEWEST_FLAWS = 60
WANTED = 0.9
SIZE_BINS = 10
CURVE_POINTS = 60
CONVENTION = (
    "Hit/miss data, one record per labelled flaw, fitted by maximum likelihood with logit POD = b0 + b1 ln(size), as "
    "in MIL-HDBK-1823A. a90/95 is the one-sided 95% profile-likelihood bound on a90 (a deviance of 2.7055); software "
    "that uses a two-parameter region gives a larger one."
)


def summarise_pod(
    scores: Sequence[ImageScore | BoxScore], classes: Sequence[str], thresholds: Sequence[float], groups: Sequence[str]
) -> dict[str, Any]:
    """A curve per flaw class; docs/evaluation.md lists the keys. `groups` names the part that each image shows."""
    in_mm, boxes = all(score.spacing for score in scores), isinstance(scores[0], BoxScore)
    per_class = {}
    for number, (name, threshold) in enumerate(zip(classes[1:], thresholds, strict=True)):
        sizes, found = zip(*(_trials(score, number, threshold, in_mm) for score in scores), strict=True)
        counts = list(map(len, sizes))
        flawed = [group for group, count in zip(groups, counts, strict=True) if count]
        parts = np.repeat(groups, counts) if len(set(flawed)) < len(flawed) else None
        per_class[name] = detection_curve(np.concatenate(sizes), np.concatenate(found), parts)
    independence = (
        "Parts were seen in several views. Repeated views of one flaw are not independent trials, so a bound that "
        "counts each of them is too favourable."
        if any(curve["repeated_views"] for curve in per_class.values())
        else "Every labelled flaw counts as an independent trial. Repeated views of one flaw are not: if there are "
        "any, name each image's part in groups.csv, or the bounds are too favourable."
    )
    return {
        "size": "longer side of the labelled box" if boxes else "length of the labelled flaw",
        "unit": "mm" if in_mm else "px",
        "convention": CONVENTION,
        "independence": independence,
        "classes": per_class,
    }


def detection_curve(sizes: np.ndarray, found: np.ndarray, parts: np.ndarray | None = None) -> dict[str, Any]:
    """A size that the data do not support is None, and `declined` says why. Give `parts` if views are repeated."""
    result: dict[str, Any] = {
        "flaws": len(sizes),
        "found": int(found.sum()),
        "found_share_at_least": 1 - share_at_most(int((~found).sum()), len(sizes)) if len(sizes) else None,
        "size_range": [float(sizes.min()), float(sizes.max())] if len(sizes) else None,
        **dict.fromkeys(("a50", "a90", "a90_95", "a90_95_wald", "a90_95_over_parts", "coefficients", "curve")),
        "repeated_views": parts is not None,
        "observed": _observed(sizes, found),
        "declined": _unfit(sizes, found),
    }
    if result["declined"]:
        return result
    fit = Fit.of(sizes, found)
    if fit.coefficients[1] <= 0:
        return result | {"declined": "larger flaws were not found more often than smaller ones"}
    region = fit.likelihood_region()
    grid = np.geomspace(sizes.min(), sizes.max(), CURVE_POINTS)
    band = chances_at(grid, region)
    curve = {"size": grid, "pod": chances_at(grid, fit.coefficients)[0], "lower": band.min(0), "upper": band.max(0)}
    result |= {"coefficients": fit.coefficients.tolist(), "curve": {key: each.tolist() for key, each in curve.items()}}
    for key, chance in (("a50", 0.5), ("a90", WANTED)):
        if sizes.min() <= (size := size_at(chance, fit.coefficients)) <= sizes.max():
            result[key] = size
    if declined := _unsupported(size_at(WANTED, fit.coefficients), size_at(WANTED, region), sizes, found):
        return result | {"declined": declined}

    bounds = {"a90_95": size_at(WANTED, region), "a90_95_wald": size_at(WANTED, fit.wald_region())}
    if parts is not None and len(set(parts)) >= FEWEST_FOR_INTERVALS:
        # Parts that happen to agree must not make the bound better than independent trials would.
        over_parts = size_at(WANTED, fit.clustered_region(sizes, found, parts))
        bounds["a90_95_over_parts"] = max(over_parts, bounds["a90_95"])
    # Nothing is known of flaws smaller than any that was tested.
    return result | {key: max(size, float(sizes.min())) for key, size in bounds.items() if size <= sizes.max()}


def share_at_most(events: int, trials: int) -> float:
    """The one-sided 95% Clopper-Pearson bound on the chance of an event."""
    return float(betaincinv(events + 1, trials - events, CONFIDENCE)) if events < trials else 1.0


def _trials(score: ImageScore | BoxScore, number: int, threshold: float, in_mm: bool) -> tuple[np.ndarray, np.ndarray]:
    """The size of each flaw of one class in one image, and whether it was found."""
    if isinstance(score, BoxScore):
        matching = score.matchings[number]
        sides = (matching.flaws[:, 2:] - matching.flaws[:, :2]).clip(1) * (score.spacing if in_mm else 1)
        return sides.max(1), ~matching.missed(threshold)
    pixel = np.mean(score.spacing) if score.spacing and not in_mm else 1
    return score.true_lengths[number] / pixel, score.matchings[number].found


def _unfit(sizes: np.ndarray, found: np.ndarray) -> str | None:
    if len(sizes) < FEWEST_FLAWS:
        return f"a curve needs at least {FEWEST_FLAWS} labelled flaws, and there are {len(sizes)}"
    if found.all():
        return "every flaw was found, so the data do not show where detection ends; add smaller flaws"
    if not found.any():
        return "no flaw was found"
    places = np.log(sizes).round(4)
    if places.min() == places.max():
        return "all flaws have the same size"
    if places[~found].max() <= places[found].min():
        low, high = sizes[~found].max(), sizes[found].min()
        return (
            f"hits and misses do not overlap in size, so no curve can be fitted; add flaws of {low:.3g} to {high:.3g}"
        )
    if places[found].max() <= places[~found].min():
        return "larger flaws were not found more often than smaller ones"
    return None


def _unsupported(a90: float, bound: float, sizes: np.ndarray, found: np.ndarray) -> str | None:
    if a90 > sizes.max():
        return "the curve does not reach 90% within the sizes tested"
    if np.isinf(bound):
        return "the data do not show with 95% confidence that larger flaws are found more often"
    if bound > sizes.max():
        return "the 95% bound does not reach 90% within the sizes tested; add larger flaws"
    # The model has POD rise to 1. Where it levels off, or falls again, the largest flaws give that away.
    above = found[sizes >= bound][np.argsort(sizes[sizes >= bound], kind="stable")]
    for largest in (above, above[len(above) // 2 :], above[len(above) * 3 // 4 :]):
        if bdtr(int(largest.sum()), len(largest), WANTED) < 1 - CONFIDENCE:
            return f"only {largest.sum()} of the {len(largest)} largest flaws were found, which contradicts the curve"
    return None


def _observed(sizes: np.ndarray, found: np.ndarray) -> list[dict[str, float]]:
    """The hits in classes of size that hold about equally many flaws."""
    if not len(sizes):
        return []
    count = int(np.clip(len(sizes) // 10, 1, SIZE_BINS))
    bins = np.searchsorted(np.quantile(sizes, np.arange(1, count) / count), sizes)
    return [
        {"from": float(sizes[own].min()), "to": float(sizes[own].max()), "median": float(np.median(sizes[own]))}
        | {"flaws": int(own.sum()), "found": int(found[own].sum())}
        for own in (bins == number for number in np.unique(bins))
    ]
