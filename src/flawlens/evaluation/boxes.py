"""Scores of a detector against labelled boxes: AP, flaws found, false calls, and the threshold that balances them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flawlens.evaluation.average_precision import MOST_CALLS, SIZES, average_precisions, of_size
from flawlens.evaluation.box_matching import HIT_RULE, BoxMatching, BoxScore, box_areas, score_boxes
from flawlens.evaluation.resampling import draw_groups, mean_of_known, ratio, with_intervals

__all__ = ["BoxScore", "choose_box_thresholds", "score_boxes", "summarise_boxes"]

THRESHOLDS = np.arange(2, 100) / 100
USUAL_THRESHOLD = 0.3
TRUSTED_GROUPS = 5
MISS_WEIGHT = 4
"""F2: a missed flaw weighs as much as four false calls."""


def choose_box_thresholds(
    scores: Sequence[BoxScore], class_count: int, groups: Sequence[str] | None = None
) -> tuple[float, ...]:
    """Per class, the mean of the thresholds, each weighted by how nearly it gives the best F2.

    The weights fall off over half the standard error of F2, so the choice is the middle of a plateau and not a spike
    that one flaw made. A class with few flaws, or none that was found, stays at or near `USUAL_THRESHOLD`.

    Flaws on one part score alike, and those on the next may score lower and be missed. So a rise above the usual
    threshold counts in full only when the flaws found lie on several `groups`, or else images.
    """
    chosen, group_of = [], draw_groups(groups, len(scores))[1]
    for number in range(class_count - 1):
        matchings = [score.matchings[number] for score in scores]
        flaws, (found, false) = sum(len(matching.flaws) for matching in matchings), _tallies(matchings)
        if not found.any():
            chosen.append(USUAL_THRESHOLD)
            continue
        f2 = (1 + MISS_WEIGHT) * found / (MISS_WEIGHT * flaws + found + false)
        error = np.sqrt(f2.max() * (1 - f2.max()) / flaws + 1 / (4 * flaws) ** 2)
        weights = np.exp(-0.5 * ((f2.max() - f2) / min(error / 2, f2.max() / 4)) ** 2)
        weights *= np.exp(-0.5 * ((THRESHOLDS - USUAL_THRESHOLD) / 0.2) ** 2 / flaws**0.5) * (THRESHOLDS >= 0.05)
        best = float(np.average(THRESHOLDS, weights=weights))
        by_group = np.bincount(group_of, [(~matching.missed(best)).sum() for matching in matchings])
        # Kish's effective number: a group that holds nearly all the flaws counts as one, whatever the others add.
        trust = min(by_group.sum() ** 2 / max((by_group**2).sum(), 1) / TRUSTED_GROUPS, 1)
        chosen.append(round(min(best, USUAL_THRESHOLD + float(trust) * max(best - USUAL_THRESHOLD, 0)), 2))
    return tuple(chosen)


def summarise_boxes(
    scores: Sequence[BoxScore],
    classes: Sequence[str],
    thresholds: Sequence[float],
    *,
    groups: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Pool `scores` into a dictionary that JSON can hold; docs/evaluation.md lists its keys.

    A score with nothing to rest on is None. The 95% intervals come from resampling `groups`, or else images.
    """
    names, group_of, draws = draw_groups(groups, len(scores))
    pools = [_Pool([s.matchings[n] for s in scores], group_of, threshold) for n, threshold in enumerate(thresholds)]
    rates = [pool.rates(draws) for pool in pools]
    per_class = {
        name: {"threshold": pool.threshold}
        | {key: int(counts.sum()) for key, counts in pool.counts.items()}
        | with_intervals(rate)
        | {"by_size": pool.by_size(), "curve": pool.curve()}
        for name, pool, rate in zip(classes[1:], pools, rates, strict=True)
    }
    overall = {key: mean_of_known([rate[key] for rate in rates], len(draws)) for key in ("ap50", "ap75", "ap")}
    counts = {key: np.sum([pool.counts[key] for pool in pools], 0) for key in pools[0].counts}
    images = np.bincount(group_of)
    return {
        **with_intervals(overall | _call_rates(counts, images, draws)),
        "images": len(scores),
        "sound_images": sum(not any(len(m.flaws) for m in score.matchings) for score in scores),
        "crowded_images": sum(any(len(m.flaws) > MOST_CALLS for m in score.matchings) for score in scores),
        "groups": len(names),
        "hit_rule": HIT_RULE,
        "classes": per_class,
        "by_group": {
            str(name): {"images": int(images[group])}
            | {key: int(count[group]) for key, count in counts.items()}
            | _mean_aps([pool.precisions(group=group)[0] for pool in pools])
            for group, name in enumerate(names)
            if len(names) < len(scores)
        },
    }


class _Pool:
    """One class over all images, with its calls from best to worst. `counts` are by group."""

    def __init__(self, matchings: Sequence[BoxMatching], group_of: np.ndarray, threshold: float) -> None:
        self._matchings, self._group_of, self.threshold = matchings, group_of, threshold
        order = np.argsort(-np.concatenate([m.scores for m in matchings]), kind="stable")
        self._grades = np.concatenate([m.grades for m in matchings])[order]
        self._groups = np.repeat(group_of, [len(m.scores) for m in matchings])[order]
        self._sizes = [of_size(box_areas(m.flaws)) for m in matchings]
        self._flaws = np.array([np.bincount(group_of, row) for row in np.transpose([s.sum(0) for s in self._sizes])])
        missed = np.bincount(group_of, [m.missed(threshold).sum() for m in matchings])
        self.counts = {
            "flaws": self._flaws[0],
            "found": self._flaws[0] - missed,
            "missed": missed,
            "undersized": np.bincount(group_of, [m.undersized(threshold).sum() for m in matchings]),
            "false_calls": np.bincount(group_of, [m.false(threshold).sum() for m in matchings]),
        }

    def precisions(self, *, size: int = 0, group: int | None = None) -> np.ndarray:
        draw = np.ones(self._flaws.shape[1]) if group is None else np.arange(self._flaws.shape[1]) == group
        own = draw[self._groups] > 0
        return average_precisions(self._grades[own, size], self._groups[own], self._flaws[size], draw[None] * 1.0)

    def rates(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        aps = average_precisions(self._grades[:, 0], self._groups, self._flaws[0], draws)
        at_threshold = _call_rates(self.counts, np.bincount(self._group_of), draws)
        return {"ap50": aps[:, 0], "ap75": aps[:, 5], "ap": aps.mean(1)} | at_threshold

    def by_size(self) -> dict[str, dict[str, Any]]:
        found = np.concatenate(self._sizes)[np.concatenate([~m.missed(self.threshold) for m in self._matchings])]
        return {
            name: {"flaws": int(self._flaws[size].sum()), "found": int(found[:, size].sum())}
            | _mean_aps([self.precisions(size=size)[0]])
            for size, name in enumerate(SIZES)
            if size
        }

    def curve(self) -> dict[str, list[float]]:
        found, false = _tallies(self._matchings)
        return {"threshold": THRESHOLDS.tolist(), "found": found.tolist(), "false_calls": false.tolist()}


def _call_rates(counts: dict[str, Any], images: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
    flaws, found, false = (draws @ counts[key] for key in ("flaws", "found", "false_calls"))
    return {
        "found_share": ratio(found, flaws),
        "precision": ratio(found, found + false),
        "false_calls_per_image": false / (draws @ images),
    }


def _mean_aps(by_class: Sequence[np.ndarray]) -> dict[str, float | None]:
    known = [aps for aps in by_class if not np.isnan(aps[0])]
    means = np.mean(known, 0) if known else None
    return {"ap50": None, "ap": None} if means is None else {"ap50": float(means[0]), "ap": float(means.mean())}


def _tallies(matchings: Sequence[BoxMatching]) -> np.ndarray:
    """The flaws found and the false calls at each of `THRESHOLDS`."""
    found = np.concatenate([[], *(matching.found_at for matching in matchings)])
    false = np.concatenate([[], *(matching.scores[~matching.hits] for matching in matchings)])
    return np.array([len(scores) - np.searchsorted(np.sort(scores), THRESHOLDS) for scores in (found, false)])
