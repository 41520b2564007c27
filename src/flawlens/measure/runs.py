"""Masks as runs: stretches of equal pixels along x.

Runs take memory in proportion to the outline of the flaws, not to the image or to their bounding boxes, and they are
the same however the mask was cut into blocks. All measures are computed from them, for many flaws at once.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

MARGIN = 2
"""Unused positions after each row, so that a step sideways never reaches into the next row."""


def ranges(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair (i, j) with j in range(counts[i]), as two arrays."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)


def group_starts(keys: np.ndarray) -> np.ndarray:
    """Where each stretch of equal `keys`, which are not negative, begins."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def batches(costs: np.ndarray, budget: int) -> list[slice]:
    """Cut a sequence into stretches that cost about `budget` each. An item that costs more stands alone."""
    dear = np.flatnonzero(costs > budget)
    cuts = np.sort(np.concatenate([group_starts(np.cumsum(costs) // budget), dear, dear + 1, [len(costs)]]))
    return [slice(low, high) for low, high in pairwise(cuts.tolist()) if low < high]


def connect(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the groups that the links first[i]–second[i] make of `count` items, in order of their first item."""
    root = np.arange(count)
    while len(first):
        np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(root, further := root[root]):
            root = further
        first, second = root[first], root[second]
        apart = first != second
        first, second = first[apart], second[apart]
    return (np.cumsum(root == np.arange(count)) - 1)[root]


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs from position `start` up to, not including, `stop`. Pixel x of a row has position row * stride + x."""

    start: np.ndarray
    stop: np.ndarray
    stride: int

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, index: np.ndarray | slice) -> "Runs":
        return Runs(self.start[index], self.stop[index], self.stride)

    @cached_property
    def row(self) -> np.ndarray:
        return self.start // self.stride

    @cached_property
    def x(self) -> np.ndarray:
        return self.start - self.row * self.stride

    @cached_property
    def length(self) -> np.ndarray:
        return self.stop - self.start

    def positions(self) -> np.ndarray:
        run, step = ranges(self.length)
        return self.start[run] + step

    # The methods below need the runs in ascending order.

    def find(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The run at each position, and whether there is one."""
        run = np.searchsorted(self.start, positions, side="right") - 1
        return run, (run >= 0) & (positions < self.stop[run])

    def touching(self, *, rows_on: int = 1, corners: bool) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a run and a run `rows_on` rows later that share a column or, with `corners`, at least a corner."""
        shift = rows_on * self.stride
        return Runs(self.start + (shift - corners), self.stop + (shift + corners), self.stride).overlapping(self)

    def overlapping(self, others: "Runs") -> tuple[np.ndarray, np.ndarray]:
        """Pairs of one of these runs and one of the `others` that share a position."""
        first = np.searchsorted(others.stop, self.start, side="right")
        last = np.searchsorted(others.start, self.stop, side="left")
        run, step = ranges(last - first)
        return run, first[run] + step

    def level_edges(self) -> "Runs":
        """The parts of the outline that run along x. An edge in row y lies between the pixel rows y - 1 and y."""
        ends = np.column_stack([self.start, self.stop]).ravel()
        changes = np.sort(np.concatenate([ends, ends + self.stride]), kind="stable")
        edges = Runs(changes[::2], changes[1::2], self.stride)
        return edges[edges.length > 0]

    def merged(self) -> "Runs":
        """Runs that overlap or meet, joined into one."""
        reach = np.maximum.accumulate(self.stop)
        opens = np.append(True, self.start[1:] > reach[:-1])
        return Runs(self.start[opens], reach[np.roll(opens, -1)], self.stride)
