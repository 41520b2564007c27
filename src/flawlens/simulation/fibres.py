"""Curved fibres that do not overlap, after Altendorf and Jeulin: chains of balls, pushed apart."""

import math

import numpy as np

from flawlens.compiling import kernel
from flawlens.errors import UsageError
from flawlens.simulation.boolean import BALL
from flawlens.simulation.convex import Grains, balls
from flawlens.simulation.fields import directions
from flawlens.simulation.points import close_pairs

STEP, MOST_STRETCH = 0.5, 0.1
"""From ball to ball, in radii."""
MOST_OVERLAP = 0.1
"""Of two balls, as a share of the smaller radius."""
OWN_NEIGHBOURS = 5
"""Balls of one fibre that are fewer steps apart overlap by design."""
MEMORY = 0.02
"""How strongly each step returns to the fibre's first direction."""
SKIN = 1.25
ROUNDS, SWEEPS = 150, 12


def fibres(
    rng: np.random.Generator, size: np.ndarray, fraction: float, radii: np.ndarray, aspect: float, curl: float
) -> tuple[Grains, np.ndarray]:
    """The balls, and the number of the fibre that each belongs to."""
    margin = radii.max()
    box = np.maximum(size, 6 * margin) + 2 * margin
    length = round(2 * (aspect - 1) / STEP) + 1
    added = math.pi * STEP * (1 - STEP**2 / 12)  # The volume that one more ball adds, in cubed radii.
    each = BALL + (length - 1) * added
    wanted = fraction * box.prod()
    drawn = rng.choice(radii, math.ceil(wanted / (each * np.mean(radii**3))))
    while each * np.sum(drawn**3) < wanted:
        drawn = np.append(drawn, rng.choice(radii, len(drawn)))
    drawn = drawn[: np.searchsorted(np.cumsum(each * drawn**3), wanted) + 1]
    steps = _walks(rng, len(drawn), length, curl) * STEP * drawn[:, None, None]
    centres = (rng.random((len(drawn), 1, 3)) * box + steps.cumsum(1)).reshape(-1, 3)
    # The last fibre is cut short where the volume is reached.
    count = len(centres) - min(round((each * np.sum(drawn**3) - wanted) / (added * drawn[-1] ** 3)), length - 1)
    centres, numbers = centres[:count], np.arange(count) // length
    _relax(centres, drawn[numbers], numbers, box)
    return balls(centres % box - margin, drawn[numbers]), numbers


def _walks(rng: np.random.Generator, count: int, length: int, curl: float) -> np.ndarray:
    """Unit steps (count, length, 3). For such small angles, a von Mises-Fisher step is a normal one, normalised."""
    steps = np.empty((count, length, 3))
    first = last = directions(rng, count, 3)
    for index in range(length):
        last = last + MEMORY * first + rng.normal(0, curl * math.sqrt(STEP / 4), (count, 3))
        steps[:, index] = last = last / np.linalg.norm(last, axis=1, keepdims=True)
    return steps


def _relax(centres: np.ndarray, radii: np.ndarray, numbers: np.ndarray, box: np.ndarray) -> None:
    """Moves the balls until none overlap, while each fibre keeps its steps and about its bends."""
    bends = np.zeros(len(centres))
    bends[1:-1] = np.linalg.norm(centres[1:-1] - (centres[:-2] + centres[2:]) / 2, axis=1)
    for _ in range(ROUNDS):
        one, other, apart = close_pairs(centres % box % box, SKIN * radii, box)
        foreign = (numbers[one] != numbers[other]) | (np.abs(other - one) >= OWN_NEIGHBOURS)
        one, other, apart = one[foreign], other[foreign], apart[foreign]
        overlap = radii[one] + radii[other] - np.linalg.norm(apart, axis=1)
        stretch = np.linalg.norm(np.diff(centres, axis=0), axis=1) / radii[1:] - STEP
        is_whole = (np.abs(stretch[np.diff(numbers) == 0]) <= MOST_STRETCH).all()
        if is_whole and (overlap <= MOST_OVERLAP * np.minimum(radii[one], radii[other])).all():
            return
        _sweep(centres, radii, numbers, bends, one, other, apart - (centres[one] - centres[other]))
    raise UsageError("The fibres jam before they are free of each other. Lower the fraction, the aspect or the spread.")


@kernel
def _sweep(
    centres: np.ndarray,
    radii: np.ndarray,
    numbers: np.ndarray,
    bends: np.ndarray,
    ones: np.ndarray,
    others: np.ndarray,
    wraps: np.ndarray,
) -> None:
    """Meets one condition after another. `wraps` lead to the nearest periodic copy of each pair's other ball."""
    gap = np.empty(3)
    for _ in range(SWEEPS):
        for pair in range(len(ones)):
            one, other = ones[pair], others[pair]
            for axis in range(3):
                gap[axis] = centres[one, axis] - centres[other, axis] + wraps[pair, axis]
            push = (radii[one] + radii[other]) / _length(gap) - 1
            if push > 0:
                for axis in range(3):
                    centres[one, axis] += push / 2 * gap[axis]
                    centres[other, axis] -= push / 2 * gap[axis]
        for ball in range(1, len(centres)):
            if numbers[ball - 1] != numbers[ball]:
                continue
            for axis in range(3):
                gap[axis] = centres[ball, axis] - centres[ball - 1, axis]
            push = STEP * radii[ball] / _length(gap) - 1
            for axis in range(3):
                centres[ball, axis] += push / 2 * gap[axis]
                centres[ball - 1, axis] -= push / 2 * gap[axis]
            if ball + 1 == len(centres) or numbers[ball + 1] != numbers[ball]:
                continue
            for axis in range(3):
                gap[axis] = centres[ball, axis] - (centres[ball - 1, axis] + centres[ball + 1, axis]) / 2
            push = bends[ball] / _length(gap) - 1
            if push < 0:
                for axis in range(3):
                    centres[ball, axis] += push * 2 / 3 * gap[axis]
                    centres[ball - 1, axis] -= push / 3 * gap[axis]
                    centres[ball + 1, axis] -= push / 3 * gap[axis]


@kernel
def _length(vector: np.ndarray) -> float:
    return math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
