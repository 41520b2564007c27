"""Flaws laid out one below the other, so that array operations treat each as if it were alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flawlens.measure.runs import Runs, batches, connect, group_starts, ranges

COMPASS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])
"""The eight neighbours as (y, x), clockwise from north."""
ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """Flaw i begins in row `top[i]` and column 0 of `runs`, below an empty row. `pitch` is the pixel size (y, x)."""

    runs: Runs
    top: np.ndarray
    pitch: np.ndarray

    @classmethod
    def stack(cls, runs: Runs, flaw: np.ndarray, pitch: np.ndarray) -> "Silhouettes":
        """`runs` are in order of `flaw`, which counts from 0, and ascend within each flaw."""
        first = group_starts(flaw)
        heights = np.maximum.reduceat(runs.row, first) - runs.row[first] + 1
        top = np.cumsum(heights + 1) - heights
        shift = ((top - runs.row[first]) * runs.stride - np.minimum.reduceat(runs.x, first))[flaw]
        return cls(Runs(runs.start + shift, runs.stop + shift, runs.stride), top, pitch)

    def __len__(self) -> int:
        return len(self.top)

    def flaw_in(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.top, rows, side="right") - 1

    @cached_property
    def thickness(self) -> np.ndarray:
        """Twice the area over the perimeter: a rough width of each flaw that needs no skeleton."""
        flaw, level = self.flaw_in(self.runs.row), self.runs.level_edges()
        area = np.bincount(flaw, self.runs.length) * self.pitch.prod()
        level_length = np.bincount(self.flaw_in(level.row), level.length)
        return 2 * area / (2 * np.bincount(flaw) * self.pitch[0] + level_length * self.pitch[1])

    def without_pinholes(self) -> "Silhouettes":
        """Fill holes that are small for their flaw; each would put a loop into the skeleton and halve the width."""
        runs = self.runs
        before = np.flatnonzero(runs.row[1:] == runs.row[:-1])
        gaps = Runs(runs.stop[before], runs.start[before + 1], runs.stride)
        spans = _with_gaps_filled(runs, before)
        hole = connect(len(gaps), *gaps.touching(corners=False))
        leaks = np.zeros(len(gaps), bool)
        for shift in (-runs.stride, runs.stride):
            span, found = spans.find(gaps.start + shift)
            leaks |= ~found | (gaps.stop + shift > spans.stop[span])
        largest = np.maximum(self.thickness**2 / 8 / self.pitch.prod(), 2)[self.flaw_in(gaps.row)]
        small = (np.bincount(hole, leaks)[hole] == 0) & (np.bincount(hole, gaps.length)[hole] <= largest)
        return replace(self, runs=_with_gaps_filled(runs, before[small])) if small.any() else self

    def clearance(self, points: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Distance to the outline from `points` (y, x), which lie on whole or half pixels.

        Rows within `guess` of a point are searched first, so a good guess saves time; the result is the same.
        """
        clearance = np.empty(len(points))
        pending, rows = np.arange(len(points)), (guess / self.pitch[0]).astype(np.int64) + 1
        while len(pending):
            for batch in batches(rows, ROWS_AT_ONCE):
                clearance[pending[batch]] = self._clearance_within(points[pending[batch]], rows[batch])
            unsure = clearance[pending] > rows * self.pitch[0]
            pending, rows = pending[unsure], 2 * rows[unsure]
        return clearance

    def _clearance_within(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        counts = 2 * rows + 1
        point, step = ranges(counts)
        y, x = points[:, 0][point], points[:, 1][point]
        row = np.rint(y).astype(np.int64) + step - rows[point]
        position = row * self.runs.stride + x
        run = np.searchsorted(self.runs.start, position.astype(np.int64), side="right") - 1
        # From the point to the centre of the nearest pixel outside the flaw, in each row.
        dx = np.maximum(np.minimum(position - self.runs.start[run] + 1, self.runs.stop[run] - position), 0)
        dy = np.abs(row - y)
        # The outline passes through the middle of that pixel's sides, as the corners of pixels are no real corners.
        to_level = (np.maximum(dy - 0.5, 0) * self.pitch[0]) ** 2 + (dx * (dx > 0.5) * self.pitch[1]) ** 2
        to_upright = (dy * (dy > 0.5) * self.pitch[0]) ** 2 + (np.maximum(dx - 0.5, 0) * self.pitch[1]) ** 2
        return np.sqrt(np.minimum.reduceat(np.minimum(to_level, to_upright), np.cumsum(counts) - counts))

    def climb(self, points: np.ndarray, clearance: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The largest clearance near each point, searched in steps that shrink from `step` pixels to half a pixel."""
        points, clearance, step = points.copy(), clearance.copy(), step.copy()
        while len(active := np.flatnonzero(step >= 0.5)):
            around = points[active, None] + np.floor(2 * step[active, None, None]) / 2 * COMPASS
            guess = np.repeat(clearance[active] + step[active] * self.pitch[0], len(COMPASS))
            found = self.clearance(around.reshape(-1, 2), guess).reshape(len(active), -1)
            found[self.flaw_in(around[..., 0]) != self.flaw_in(points[active, :1])] = 0
            best = np.arange(len(active)), found.argmax(axis=1)
            better = found[best] > clearance[active]
            points[active[better]], clearance[active[better]] = around[best][better], found[best][better]
            step[active[~better]] /= 2
        return clearance


def _with_gaps_filled(runs: Runs, before: np.ndarray) -> Runs:
    """Join each of the runs `before` to the one after it."""
    return Runs(np.delete(runs.start, before + 1), np.delete(runs.stop, before), runs.stride)
