"""The hit/miss model of MIL-HDBK-1823A, logit POD = b0 + b1 ln(size), and its confidence regions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

CONFIDENCE = 0.95
"""One-sided."""
RAYS = 360
NEWTON_STEPS = 100


@dataclass(frozen=True, eq=False)
class Fit:
    """A region is a closed curve of (b0, b1), as rows, around the `coefficients` that the data allow."""

    design: np.ndarray
    hits: np.ndarray
    trials: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, found: np.ndarray) -> "Fit":
        """By maximum likelihood, which exists only where the sizes of the hits and the misses overlap."""
        distinct, which = np.unique(np.log(sizes).round(4), return_inverse=True)
        trials = np.bincount(which)
        design = np.column_stack([np.ones(len(distinct)), np.bincount(which, np.log(sizes)) / trials])
        fit = cls(design, np.bincount(which, found), trials, np.zeros(2))
        for _ in range(NEWTON_STEPS):
            step = np.linalg.solve(fit._information(), fit._gradient(fit.coefficients))
            while fit._likelihood(fit.coefficients + step) < fit._likelihood(fit.coefficients) - 1e-9:
                step /= 2
            fit.coefficients[:] += step
            if np.abs(step).max() < 1e-9:
                break
        return fit

    def likelihood_region(self) -> np.ndarray:
        """Where twice the log-likelihood has dropped by 2.7055. Its extremes are the profile-likelihood bounds."""
        critical = ndtri(CONFIDENCE)
        rays, radii = _ellipse(np.linalg.inv(self._information())), np.full(RAYS, critical)
        least = self._likelihood(self.coefficients) - critical**2 / 2
        for _ in range(NEWTON_STEPS):
            points = self.coefficients + radii[:, None] * rays
            excess = self._likelihood(points) - least
            if np.abs(excess).max() < 1e-6:
                break
            radii -= excess / (self._gradient(points) * rays).sum(1)
        return points

    def wald_region(self) -> np.ndarray:
        return self.coefficients + ndtri(CONFIDENCE) * _ellipse(np.linalg.inv(self._information()))

    def clustered_region(self, sizes: np.ndarray, found: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Wald's, with the sandwich covariance and Student's t: only the groups are taken to be independent."""
        design = np.column_stack([np.ones(len(sizes)), np.log(sizes)])
        residuals = found - expit(design @ self.coefficients)
        names, group_of = np.unique(groups, return_inverse=True)
        pulls = np.linalg.solve(self._information(), [np.bincount(group_of, residuals * each) for each in design.T])
        covariance = pulls @ pulls.T * len(names) / (len(names) - 1)
        return self.coefficients + stdtrit(len(names) - 1, CONFIDENCE) * _ellipse(covariance)

    def _likelihood(self, coefficients: np.ndarray) -> np.ndarray:
        logits = coefficients @ self.design.T
        return logits @ self.hits - np.logaddexp(0, logits) @ self.trials

    def _gradient(self, coefficients: np.ndarray) -> np.ndarray:
        return (self.hits - self.trials * expit(coefficients @ self.design.T)) @ self.design

    def _information(self) -> np.ndarray:
        chances = expit(self.design @ self.coefficients)
        return self.design.T * (self.trials * chances * (1 - chances)) @ self.design


def size_at(chance: float, region: np.ndarray) -> float:
    """The size from which every curve of `region`, or the one curve given, is above `chance`; it may be infinite."""
    intercepts, slopes = np.atleast_2d(region).T
    with np.errstate(over="ignore"):
        return float(np.exp((logit(chance) - intercepts) / slopes).max()) if slopes.min() > 0 else np.inf


def chances_at(sizes: np.ndarray, region: np.ndarray) -> np.ndarray:
    """By curve and size."""
    return expit(np.atleast_2d(region) @ [np.ones(len(sizes)), np.log(sizes)])


def _ellipse(covariance: np.ndarray) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
    variances, axes = np.linalg.eigh(covariance)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * np.sqrt(variances.clip(0)) @ axes.T
