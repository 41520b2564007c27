"""Relate the strength of specimens to one measure of their band, and test that relation on specimens it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from flawlens.errors import UsageError

MIN_GROUPS = 8
MAX_FOLDS = 100
SHUFFLES = 1999
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Specimen:
    """The band measures of one piece, pooled over its images. `strength` is None when it has not been tested."""

    images: tuple[str, ...]
    group: int
    strength: float | None
    measures: dict[str, float]


@dataclass(frozen=True)
class Study:
    """The specimens of one table. `quantity` is the heading of its strengths; `left_out` gives a reason per image."""

    class_name: str
    quantity: str
    specimens: list[Specimen]
    unmatched_rows: list[str]
    left_out: dict[str, str]

    @property
    def tested(self) -> list[Specimen]:
        return [specimen for specimen in self.specimens if specimen.strength is not None]

    @property
    def untested(self) -> list[Specimen]:
        return [specimen for specimen in self.specimens if specimen.strength is None]


@dataclass(frozen=True)
class Relation:
    """strength = intercept + slope * x, where x is the measure or, when `logarithmic`, its natural logarithm."""

    measure: str
    logarithmic: bool
    intercept: float
    slope: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * _term(values, self.logarithmic)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A relation fitted to `values` of its measure, and how the whole procedure did on specimens held out from it.

    `held_out` is each specimen's strength as predicted without its group. `rmse` is the error of those predictions,
    and `rmse_of_mean` that of predicting the other groups' mean. `agreement` is the share of folds that chose the same
    measure. `chance` is how often shuffled strengths follow some measure as closely as the real ones do.
    """

    relation: Relation
    values: np.ndarray
    groups: int
    folds: int
    held_out: np.ndarray
    rmse: float
    rmse_of_mean: float
    agreement: float
    chance: float

    @property
    def predicts(self) -> bool:
        return self.rmse < self.rmse_of_mean and self.chance <= 1 - CONFIDENCE

    def margin(self, values: np.ndarray) -> np.ndarray:
        """Half the prediction interval for new specimens. The held-out error includes the cost of choosing."""
        known, new = (_term(each, self.relation.logarithmic) for each in (self.values, values))
        leverage = (new - known.mean()) ** 2 / (known.var() * self.groups)
        return stdtrit(self.groups - 2, (1 + CONFIDENCE) / 2) * self.rmse * np.sqrt(1 + leverage)


def calibrate(tested: Sequence[Specimen]) -> Calibration:
    """Choose a measure, fit it, and cross-validate both steps. Specimens of one group are held out together."""
    groups = np.unique([specimen.group for specimen in tested], return_inverse=True)[1]
    count = len(set(groups.tolist()))
    if count < MIN_GROUPS:
        raise UsageError(
            f"Testing a relation takes {MIN_GROUPS} independent specimens with a strength and a band, not {count}. "
            "Add specimens. Those that share a group, or have no group and the same strength, count as one."
        )
    strengths = np.array([specimen.strength for specimen in tested], float)
    measures = {name: np.array([specimen.measures[name] for specimen in tested]) for name in tested[0].measures}
    forms = [(name, logarithmic) for name in measures for logarithmic in (False, True)]
    forms = [(name, log) for name, log in forms if _varies(measures[name]) and not (log and measures[name].min() <= 0)]
    if not forms or not _varies(strengths):
        raise UsageError("All specimens have the same strength or the same band, so nothing can be fitted. Add others.")
    terms = np.column_stack([_term(measures[name], logarithmic) for name, logarithmic in forms])

    def fit(rows: np.ndarray) -> Relation:
        best, intercept, slope = _best_line(terms[rows], strengths[rows])
        return Relation(*forms[best], intercept, slope)

    relation, fold = fit(np.ones(len(groups), bool)), groups % MAX_FOLDS
    held_out, mean_of_others, agreeing = np.empty(len(groups)), np.empty(len(groups)), []
    for number in np.unique(fold):
        held = fold == number
        without = fit(~held)
        held_out[held], mean_of_others[held] = without(measures[without.measure][held]), strengths[~held].mean()
        agreeing.append(without.measure == relation.measure)
    rmse, rmse_of_mean = (float(np.sqrt(np.mean((guess - strengths) ** 2))) for guess in (held_out, mean_of_others))
    agreement, chance = float(np.mean(agreeing)), _chance(terms, strengths, groups)
    values = measures[relation.measure]
    return Calibration(relation, values, count, len(agreeing), held_out, rmse, rmse_of_mean, agreement, chance)


def _term(values: np.ndarray, logarithmic: bool) -> np.ndarray:
    # A width of zero has no logarithm; it lies outside the tested range and is flagged for that.
    return np.log(np.maximum(values, 1e-12)) if logarithmic else values


def _varies(values: np.ndarray) -> np.ndarray:
    return np.ptp(values, axis=0) > 1e-6 * np.abs(values).max(axis=0)


def _standardised(values: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, so that their products are correlations. A constant column is 0."""
    centred = values - values.mean(axis=0)
    return centred / np.where(_varies(values), np.linalg.norm(centred, axis=0), np.inf)


def _best_line(terms: np.ndarray, strengths: np.ndarray) -> tuple[int, float, float]:
    """The column with the least squared error, and its intercept and slope. Near ties go to the earlier column."""
    correlations = _standardised(strengths) @ _standardised(terms)
    best = int(np.abs(correlations).round(5).argmax())
    slope = correlations[best] * strengths.std() / terms[:, best].std() if correlations[best] else 0.0
    return best, float(strengths.mean() - slope * terms[:, best].mean()), float(slope)


def _chance(terms: np.ndarray, strengths: np.ndarray, groups: np.ndarray) -> float:
    """A permutation test of the best correlation between group means, which allows for having picked the best."""
    means = np.column_stack([np.bincount(groups, column) / np.bincount(groups) for column in (strengths, *terms.T)])
    scaled, rng = _standardised(means), np.random.default_rng(0)
    trials = (scaled[:, 0], *(rng.permutation(scaled[:, 0]) for _ in range(SHUFFLES)))
    best = np.array([np.abs(trial @ scaled[:, 1:]).max() for trial in trials])
    return float(np.mean(best >= best[0] - 1e-9))
