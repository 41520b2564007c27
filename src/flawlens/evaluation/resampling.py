"""Intervals from resampling groups of images, since the views of one part rise and fall together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

RESAMPLES = 2000
FEWEST_FOR_INTERVALS = 5


def draw_groups(groups: Sequence[str] | None, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The groups' names, the group of each of `count` images, and how often each resample (row) takes each group.

    Row 0 takes every group once, and gives the scores themselves. Without `groups` each image is its own.
    """
    names, group_of = np.unique(groups if groups is not None else range(count), return_inverse=True)
    draws = np.ones((1, len(names)))
    if len(names) >= FEWEST_FOR_INTERVALS:
        even = np.full(len(names), 1 / len(names))
        draws = np.vstack([draws, np.random.default_rng(0).multinomial(len(names), even, RESAMPLES)])
    return names, group_of, draws


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def mean_of_known(rates: Sequence[np.ndarray], length: int) -> np.ndarray:
    """The mean over classes, for each of `length` resamples, of which some hold no flaw of a class."""
    stacked = np.reshape(rates, (len(rates), length))
    return ratio(np.nansum(stacked, 0), np.isfinite(stacked).sum(0))


def with_intervals(rates: Mapping[str, np.ndarray]) -> dict[str, Any]:
    values = {key: None if np.isnan(rate[0]) else float(rate[0]) for key, rate in rates.items()}
    # Resampling cannot tell how uncertain a score is that was the same in every image, such as all flaws found.
    intervals = {
        key: np.nanpercentile(rate[1:], [2.5, 97.5]).tolist()
        for key, rate in rates.items()
        if values[key] is not None and not np.isclose(np.nanmin(rate), np.nanmax(rate), atol=0)
    }
    return values | {"intervals": intervals}
