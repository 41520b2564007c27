"""Which flaws reach into a zone, and which out of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flawlens.measure.rules.flaws import Flaws
from flawlens.measure.rules.quantities import PIXELS
from flawlens.measure.rules.schema import Zone
from flawlens.units import Spacing, to_millimetres


@dataclass(frozen=True, eq=False)
class Shape:
    """A polygon of `corners` (y, x) in pixels, through the slices from `z[0]` to `z[1]`."""

    name: str
    corners: np.ndarray
    z: tuple[float, float]

    @classmethod
    def of(cls, zone: Zone, grid: tuple[int, ...], spacing: Spacing | None) -> "Shape":
        scale = np.ones(len(grid)) if zone.unit == PIXELS else to_millimetres(1, zone.unit) / np.array(spacing)
        (top, bottom), (left, right) = (
            span or (0, length / factor)
            for span, length, factor in zip((zone.y, zone.x), grid[-2:], scale[-2:], strict=True)
        )
        corners = np.array(zone.polygon or [(left, top), (right, top), (right, bottom), (left, bottom)])
        # Rounding keeps a border that is meant to lie between two pixels from cutting into one of them.
        first, last = np.round(np.multiply(zone.z or (-np.inf, np.inf), scale[0]), 6)
        return cls(zone.name, (corners[:, ::-1] * scale[-2:]).round(6), (first, last))

    def holds(self, points: np.ndarray) -> np.ndarray:
        y, x = points[:, -2], points[:, -1]
        inside = np.zeros(len(points), bool)
        for (y0, x0), (y1, x1) in self._edges():
            if y0 != y1:
                inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
        return inside & (points[:, 0] >= self.z[0]) & (points[:, 0] < self.z[1])

    def overlap(self, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each box lies in the shape at least in part, and whether wholly."""
        cut = np.zeros(len(start), bool)
        for first, last in self._edges():
            enters, leaves = np.zeros(len(start)), np.ones(len(start))
            for low, high, origin, step in zip(start.T[-2:], stop.T[-2:], first, last - first, strict=True):
                if step:
                    ends = (low - origin) / step, (high - origin) / step
                    enters, leaves = np.maximum(enters, np.minimum(*ends)), np.minimum(leaves, np.maximum(*ends))
                else:
                    leaves = leaves * ((low < origin) & (origin < high))
            cut |= enters < leaves
        middles = (start + stop) / 2
        middles[:, 0] = middles[:, 0].clip(self.z[0], np.nextafter(self.z[1], -np.inf))
        middle = self.holds(middles)
        partly = (cut | middle) & (stop[:, 0] > self.z[0]) & (start[:, 0] < self.z[1])
        return partly, middle & ~cut & (start[:, 0] >= self.z[0]) & (stop[:, 0] <= self.z[1])

    def _edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return zip(self.corners, np.roll(self.corners, 1, 0), strict=True)


def in_region(flaws: Flaws, chosen: np.ndarray, within: Sequence[Shape], outside: Sequence[Shape]) -> np.ndarray:
    """Those of the `chosen` flaws that have a part `within` (anywhere, if that is empty) and not in `outside`."""
    start, stop = flaws.start[chosen], flaws.stop[chosen]

    def overlap(shapes: Sequence[Shape]) -> np.ndarray:
        each = np.array([shape.overlap(start, stop) for shape in shapes], bool)
        return np.logical_or.reduce(each.reshape(len(shapes), 2, len(chosen)))

    partly_in, wholly_in = overlap(within) if within else np.ones((2, len(chosen)), bool)
    partly_out, wholly_out = overlap(outside)
    reaches = partly_in & ~wholly_out
    # Where a border cuts the box, the flaw inside it may still keep to one side.
    for place in np.flatnonzero(reaches & (partly_out | ~wholly_in)):
        if (pixels := flaws.pixels(chosen[place])) is not None:
            held = np.any([shape.holds(pixels + 0.5) for shape in within], 0) if within else True
            reaches[place] = np.any(held & ~np.any([shape.holds(pixels + 0.5) for shape in outside], 0))
    return chosen[reaches]
