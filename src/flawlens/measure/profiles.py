"""Cut through a set of flaws at right angles to a line, one pixel apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flawlens.measure.moments import direction
from flawlens.measure.runs import Runs, ranges


@dataclass(frozen=True, eq=False)
class Profile:
    """Cuts at `positions` along a line at `angle` through the image's corner, `step` apart.

    `faces` has two rows: the least and the greatest offset from the line at which each cut meets an outline, or NaN
    where it meets none. Lengths are in the unit of `pitch`.
    """

    angle: float
    pitch: np.ndarray
    step: float
    positions: np.ndarray
    faces: np.ndarray

    @cached_property
    def widths(self) -> np.ndarray:
        return np.nan_to_num(self.faces[1] - self.faces[0])

    @cached_property
    def met(self) -> np.ndarray:
        return ~np.isnan(self.faces[0])

    def pixels_at(self, offsets: np.ndarray) -> np.ndarray:
        """The pixel (y, x) at one offset on each cut. It may lie outside the image."""
        places = self.positions[:, None] * direction(self.angle) + offsets[:, None] * across(self.angle)
        return np.floor(places / self.pitch).astype(np.int64)


def across(angle: float) -> np.ndarray:
    return direction(angle + np.pi / 2)


def cut_profile(runs: Runs, angle: float, pitch: np.ndarray) -> Profile:
    """The cuts from the first flaw pixel to the last. `runs` ascend."""
    step = float(1 / np.hypot(*(direction(angle) / pitch)))
    sides = _outline(runs)
    along, offset = sides @ (direction(angle) * pitch / step) - 0.5, sides @ (across(angle) * pitch)
    # Cut i lies at along == i; each side of a pixel is crossed by the cuts between its two ends.
    first, stop = np.ceil(np.minimum(*along)).astype(np.int64), np.ceil(np.maximum(*along)).astype(np.int64)
    side, rank = ranges(stop - first)
    cut = first[side] + rank
    share = (cut - along[0, side]) / (along[1] - along[0])[side]
    crossing = offset[0, side] + share * (offset[1] - offset[0])[side]

    faces = np.full((2, stop.max() - first.min()), np.nan)
    np.fmin.at(faces[0], cut - first.min(), crossing)
    np.fmax.at(faces[1], cut - first.min(), crossing)
    return Profile(angle, pitch, step, (np.arange(first.min(), stop.max()) + 0.5) * step, faces)


def _outline(runs: Runs) -> np.ndarray:
    """The straight sides of the outline, as pixel corners on the axes (end, side, y or x)."""
    level, upright = runs.level_edges(), np.concatenate([runs.start, runs.stop])
    ends = np.stack([np.concatenate([level.start, upright]), np.concatenate([level.stop, upright + runs.stride])])
    return np.stack(np.divmod(ends, runs.stride), axis=-1).astype(float)
