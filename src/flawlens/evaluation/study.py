"""What the scores of a study's runs show, and what is only noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
WORTHWHILE_GAIN = 0.02
UNTRAINED_SCORE = 0.05
FITTED_SIZES = 3
"""A learning curve flattens, so only its largest sizes say anything about the next."""


@dataclass(frozen=True)
class Run:
    """One training. It has either a `score`, with its 95% `interval` over the validation images, or a `problem`."""

    key: str
    seed: int
    status: str
    score: float | None = None
    interval: tuple[float, float] | None = None
    scores: dict[str, float | None] | None = None
    steps: int | None = None
    seconds: float | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Trial:
    """A variant with its runs so far. Trials with an equal `split` are scored on the same data."""

    name: str
    levels: dict[str, str]
    settings: dict[str, Any]
    split: int
    basis: str
    training_images: int
    runs: list[Run]

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def reliable(self) -> bool:
        """Settings that failed with one seed are not recommended on the strength of another."""
        return 0 < len(self.scores) == len(self.runs)

    @property
    def sampling_margin(self) -> float | None:
        """How far the score may be off because the validation images are only a sample."""
        halves = [(run.interval[1] - run.interval[0]) / 2 for run in self.runs if run.interval]
        return float(np.mean(halves)) if halves else None


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Those with a score, best first."""
    return sorted((trial for trial in trials if trial.scores), key=lambda trial: (not trial.reliable, -trial.mean))


def recommended(trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in ranked(trials) if trial.reliable and trial.mean >= UNTRAINED_SCORE), None)


def noise(trials: Sequence[Trial], one: Trial, other: Trial) -> float | None:
    """The largest difference between two trials that chance explains, or None if nothing shows how large that is.

    From repeats, this is Tukey's honestly significant difference, which allows for picking the best of many.
    """
    scored = ranked(trials)
    freedom = sum(len(trial.scores) - 1 for trial in scored)
    margins = [trial.sampling_margin for trial in (one, other)]
    sampling = math.hypot(*filter(None, margins)) if any(margins) else None
    if not freedom:
        return sampling
    variance = sum((score - trial.mean) ** 2 for trial in scored for score in trial.scores) / freedom
    error = math.sqrt(variance / 2 * (1 / len(one.scores) + 1 / len(other.scores)))
    seeds = _studentised_range(len(scored), freedom) * error
    if one.split == other.split:
        return seeds
    return None if sampling is None else math.hypot(seeds, sampling)


@cache
def _studentised_range(count: int, freedom: int) -> float:
    return float(stats.studentized_range.ppf(CONFIDENCE, count, freedom))


def standing(trials: Sequence[Trial], trial: Trial) -> str:
    if not trial.reliable:
        return next((run.status for run in trial.runs if run.score is None), "not run")
    best = ranked(trials)[0]
    if trial is best:
        return "highest"
    margin = noise(trials, best, trial)
    return "noise unknown" if margin is None else "worse" if best.mean - trial.mean > margin else "within noise"


def compare_trials(trials: Sequence[Trial], metric: str) -> str:
    """The answer to "which settings are best?"."""
    best, *others = ranked(trials)
    if best.mean < UNTRAINED_SCORE:
        return _untrained(best, metric)
    lead = f"The highest {metric}, {best.mean:.3f}, came from {best.name}."
    standings = [standing(trials, trial) for trial in others if trial.reliable]
    if not standings:
        return f"{lead} No other variant has finished all its runs with a score."
    if "noise unknown" in standings:
        return f"{lead} Whether that is more than noise is unknown: give more --repeats, or more labelled parts."
    close = standings.count("within noise")
    if close == len(standings):
        return f"{lead} All differences are within noise, so this study gives no reason to prefer it."
    if close:
        return f"{lead} Within noise of it: {close} of the other {len(standings)}. The rest are worse."
    return f"{lead} Its lead is larger than the noise."


def doubling_gain(trials: Sequence[Trial]) -> dict[str, float] | None:
    """The score gained by twice the images, with its interval: the slope over the logarithm of their number."""
    largest = sorted(ranked(trials), key=lambda trial: trial.training_images)[-FITTED_SIZES:]
    points = [(math.log2(trial.training_images), score) for trial in largest for score in trial.scores]
    if len(largest) < 2 or len(points) < 3:
        return None
    fit = stats.linregress(*np.transpose(points))
    margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(points) - 2) * np.nan_to_num(fit.stderr))
    sizes = {"from_images": largest[0].training_images, "to_images": largest[-1].training_images}
    return {"gain": float(fit.slope), "low": float(fit.slope) - margin, "high": float(fit.slope) + margin} | sizes


def judge_labels(trials: Sequence[Trial], metric: str) -> str:
    """The answer to "would more labels help?"."""
    best, slope = ranked(trials)[0], doubling_gain(trials)
    if best.mean < UNTRAINED_SCORE:
        return _untrained(best, metric)
    if slope is None:
        return "There are too few runs with a score to tell whether more labels would help. Give more --repeats."
    measured = (
        f"From {slope['from_images']} to {slope['to_images']} training images, each doubling changed {metric} by "
        f"{slope['gain']:+.3f} (95% interval {slope['low']:+.3f} to {slope['high']:+.3f})."
    )
    if slope["high"] < WORTHWHILE_GAIN:
        return f"More labels of this kind would hardly help at this length of training. {measured}"
    if slope["low"] > 0:
        return f"More labels would probably help. {measured} The next doubling usually brings somewhat less."
    return f"This study cannot tell whether more labels would help. {measured} More --repeats would narrow that."


def _untrained(best: Trial, metric: str) -> str:
    return f"No run learnt enough to draw conclusions ({metric} at most {best.mean:.3f}). Give each run more time."
