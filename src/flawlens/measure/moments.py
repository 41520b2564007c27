"""Area, centre and main axis of groups of runs."""

from dataclasses import dataclass

import numpy as np

from flawlens.measure.runs import Runs
from flawlens.units import Spacing


def pitch_and_unit(spacing: Spacing | None) -> tuple[np.ndarray, str]:
    """The size (y, x) of a pixel, and the unit of every length that follows from it."""
    return (np.ones(2), "px") if spacing is None else (np.array(spacing, float), "mm")


def direction(angle: np.ndarray | float) -> np.ndarray:
    """Unit vectors (y, x) at `angle` radians anticlockwise from the x axis, as the image is shown."""
    return np.stack([-np.sin(angle), np.cos(angle)], axis=-1)


def degrees(angle: np.ndarray | float) -> np.ndarray:
    """The angle of a line, above -90 and up to 90."""
    return (90 - (90 - np.degrees(angle).round(6)) % 180).round(6)


@dataclass(frozen=True, eq=False)
class Moments:
    """Per group: the number of `pixels`, their `centre` (y, x) in pixels, and the `angle` of their main axis."""

    pixels: np.ndarray
    centre: np.ndarray
    angle: np.ndarray


def moments(runs: Runs, group: np.ndarray, pitch: np.ndarray) -> Moments:
    length = runs.length.astype(float)
    pixels = np.bincount(group, length)
    y, x = runs.row, runs.x + (length - 1) / 2
    centre = np.column_stack([np.bincount(group, length * y), np.bincount(group, length * x)]) / pixels[:, None]
    dy, dx = (y - centre[group, 0]) * pitch[0], (x - centre[group, 1]) * pitch[1]
    yy = np.bincount(group, length * (dy**2 + pitch[0] ** 2 / 12))
    xx = np.bincount(group, length * (dx**2 + (length * pitch[1]) ** 2 / 12))
    xy = np.bincount(group, length * dy * dx)
    # Rounding keeps a disc or a square, which has no main axis, at 0 rather than at the whim of the last digit.
    angle = np.arctan2((-2 * xy / (xx + yy)).round(9) + 0, ((xx - yy) / (xx + yy)).round(9) + 0) / 2
    return Moments(pixels, centre, angle)


def projected(runs: Runs, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest product of `along` (y, x; one for all runs or one each) with the pixels of each run."""
    first = runs.row * along[..., 0] + runs.x * along[..., 1]
    last = first + (runs.length - 1) * along[..., 1]
    return np.minimum(first, last), np.maximum(first, last)
