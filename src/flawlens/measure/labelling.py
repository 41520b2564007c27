"""Find the connected regions of a mask or volume, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from flawlens.blocks import Window, blocks
from flawlens.measure.runs import MARGIN, Runs, connect, group_starts
from flawlens.scan import Pixels

BLOCK_SIZE = 4096


@dataclass(frozen=True, eq=False)
class Regions:
    """The flaw pixels of a mask, as runs in ascending order whose positions count through a grid of `padded_shape`.

    Each run has a `class_number`, the number of its `region`, and the sum of its pixels' probabilities as `evidence`.
    """

    runs: Runs
    padded_shape: tuple[int, ...]
    class_number: np.ndarray
    region: np.ndarray
    evidence: np.ndarray

    def bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per region its class number, and the start and (exclusive) stop of its box, with a column per axis."""
        order = np.argsort(self.region, kind="stable")
        runs, first = self.runs[order], group_starts(self.region[order])
        begins, ends = (np.column_stack(np.unravel_index(at, self.padded_shape)) for at in (runs.start, runs.stop - 1))
        return self.class_number[order][first], np.minimum.reduceat(begins, first), np.maximum.reduceat(ends, first) + 1


def find_regions(mask: Pixels, probabilities: Pixels | None = None, *, block_size: int = BLOCK_SIZE) -> Regions:
    """Pixels of one class are connected through faces, edges and corners. Regions are numbered in reading order."""
    padded_shape = tuple(length + MARGIN for length in mask.shape)
    pieces = [_read_block(mask, probabilities, block.core, padded_shape) for block in blocks(mask.shape, block_size)]
    return _connected(np.concatenate(pieces, axis=1), padded_shape)


def regions_by_strip(mask: Pixels, probabilities: Pixels | None, *, block_size: int) -> Iterator[Regions]:
    """The regions of an image, each given once the strip of blocks in which it ends is read, and then forgotten."""
    padded_shape, pieces = tuple(length + MARGIN for length in mask.shape), []
    for block in blocks(mask.shape, block_size):
        rows, columns = block.core
        pieces.append(_read_block(mask, probabilities, block.core, padded_shape))
        if columns.stop == mask.shape[1]:
            found = _connected(np.concatenate(pieces, axis=1), padded_shape)
            if rows.stop == mask.shape[0]:
                yield found
                return
            going_on = np.isin(found.region, found.region[found.runs.row == rows.stop - 1])
            pieces = [np.stack([found.runs.start, found.runs.stop, found.class_number, found.evidence])[:, going_on]]
            ended = ~going_on
            region = np.unique(found.region[ended], return_inverse=True)[1]
            yield Regions(found.runs[ended], padded_shape, found.class_number[ended], region, found.evidence[ended])


def _connected(table: np.ndarray, padded_shape: tuple[int, ...]) -> Regions:
    start, stop, class_number, evidence = table[:, np.argsort(table[0], kind="stable")]

    # Runs that a block boundary cut become one again.
    opens = np.ones(len(start), bool)
    opens[1:] = (start[1:] != stop[:-1]) | (class_number[1:] != class_number[:-1])
    runs = Runs(start[opens], stop[np.roll(opens, -1)], padded_shape[-1])
    class_number, evidence = class_number[opens], np.add.reduceat(evidence, np.flatnonzero(opens))

    pairs = [runs.touching(rows_on=rows_on, corners=True) for rows_on in _later_neighbour_rows(padded_shape)]
    first, second = np.concatenate(pairs, axis=1)
    alike = class_number[first] == class_number[second]
    return Regions(runs, padded_shape, class_number, connect(len(runs), first[alike], second[alike]), evidence)


def _later_neighbour_rows(padded_shape: tuple[int, ...]) -> list[int]:
    rows_per_step = [int(np.prod(padded_shape[axis + 1 : -1])) for axis in range(len(padded_shape) - 1)]
    offsets = (int(np.dot(step, rows_per_step)) for step in product((-1, 0, 1), repeat=len(rows_per_step)))
    return [offset for offset in offsets if offset > 0]


def _read_block(mask: Pixels, probabilities: Pixels | None, core: Window, padded_shape: tuple[int, ...]) -> np.ndarray:
    """The block's runs, as four rows: start, stop, class number and evidence."""
    block = np.asarray(mask[core])
    flat = block.ravel()
    changes = np.empty(flat.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
    changes[:: block.shape[-1]] = True
    cuts = np.flatnonzero(changes)
    flawed = np.flatnonzero(flat[cuts[:-1]])
    first, length = cuts[flawed], cuts[flawed + 1] - cuts[flawed]
    class_number = flat[first].astype(np.int64)

    evidence = 255 * length
    if probabilities is not None:
        for number in np.flatnonzero(np.bincount(class_number)).tolist():
            own = class_number == number
            values = np.asarray(probabilities[(number - 1, *core)])[block == number]
            evidence[own] = np.add.reduceat(values, np.cumsum(length[own]) - length[own], dtype=np.uint32)

    place = [index + cut.start for index, cut in zip(np.unravel_index(first, block.shape), core, strict=True)]
    start = np.ravel_multi_index(place, padded_shape)
    return np.stack([start, start + length, class_number, evidence])
