"""Which board goes where, and which way round."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

KNOTTIEST = 0.95
"""The pattern's strongest tone asks for this quantile of the boards, so that one freak does not set the scale."""


@dataclass(frozen=True, eq=False)
class Assignment:
    """Per place: its board, whether that is turned end for end, and the knot density wanted and shown there."""

    boards: np.ndarray
    flipped: np.ndarray
    wanted: np.ndarray
    shown: np.ndarray


def wanted_densities(pattern: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """From a pattern's 0 to 1 to the range that the boards offer."""
    means = densities.mean(1)
    return means.min() + pattern * (np.quantile(means[means > 0], KNOTTIEST) - means.min())


def assign(wanted: np.ndarray, areas: np.ndarray, densities: np.ndarray) -> Assignment:
    """The cheapest of all assignments, exactly.

    `wanted` densities and visible `areas` are by place and zone, and `densities` by board and zone. A flip reverses
    the zones. A board in a place costs the visible area times (the squared error of its mean density, less twice the
    covariance of its zones with the wanted ones). That is the squared error zone by zone, without the board's own
    variance, for which every knotty board would be left over or cut away.
    """
    area = areas.sum(1, keepdims=True)
    shares = areas / area
    means = (shares * wanted).sum(1)

    def costs_of(zones: np.ndarray) -> np.ndarray:
        # Without the terms that are the same for all boards in a place.
        return area * ((shares @ zones.T) ** 2 - 2 * (shares * wanted) @ zones.T)

    upright, turned = costs_of(densities), costs_of(densities[:, ::-1])
    gains_by_flip = turned < upright - 1e-9 * np.abs(upright)
    # The solver takes half the time when the places that want most come first.
    order = np.argsort(-means, kind="stable")
    boards = linear_sum_assignment(np.minimum(upright, turned, out=upright)[order])[1][order.argsort()]
    flipped = gains_by_flip[range(len(boards)), boards]
    shown = np.where(flipped[:, None], densities[boards, ::-1], densities[boards])
    return Assignment(boards, flipped, means, (shares * shown).sum(1))
