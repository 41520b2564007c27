"""The pieces of flaws that one block of a volume holds, and how they join up with those of other blocks.

A block is labelled together with one more layer on its far sides, so two neighbours see the same plane. Each patch of
flaw in that plane is a *port*, named by its first voxel, and pieces with a port in common are one flaw. What crosses a
seam therefore takes a number per patch, however large the patch is.
"""

from dataclasses import dataclass, replace

import numpy as np

from flawlens.blocks import Window, is_blank, window_shape
from flawlens.measure.labelling import find_regions
from flawlens.measure.runs import Runs, connect, group_starts
from flawlens.scan import Pixels


@dataclass(frozen=True, eq=False)
class Rows:
    """Runs along x in reading order: the `first` voxel (z, y, x) of each, its `length` and its `piece`."""

    first: np.ndarray
    length: np.ndarray
    piece: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Rows":
        return Rows(self.first[index], self.length[index], self.piece[index])

    def runs(self, grid: tuple[int, ...]) -> Runs:
        start = np.ravel_multi_index(tuple(self.first.T), grid)
        return Runs(start, start + self.length, grid[-1])

    def within(self, core: Window) -> "Rows":
        """The same rows, counted from the corner of `core`."""
        return replace(self, first=self.first - [cut.start for cut in core])


@dataclass(frozen=True, eq=False)
class Pieces:
    """`rows` cover the flaw voxels of the core, and `evidence` is the sum of each row's probabilities.

    `class_number` has an entry per piece, and `ports` a row (piece, name) per port. A piece that lies in the extra
    layer alone has no rows, but may still join two others.
    """

    rows: Rows
    evidence: np.ndarray
    class_number: np.ndarray
    ports: np.ndarray

    def __len__(self) -> int:
        return len(self.class_number)

    def first_voxels(self, grid: tuple[int, ...]) -> np.ndarray:
        """The position in `grid` at which each piece begins, which puts flaws in reading order."""
        first = np.full(len(self), np.prod(grid))
        np.minimum.at(first, self.rows.piece, self.rows.runs(grid).start)
        return first


def with_next_layer(core: Window, grid: tuple[int, ...]) -> Window:
    return tuple(slice(cut.start, min(cut.stop + 1, length)) for cut, length in zip(core, grid, strict=True))


def find_pieces(mask: Pixels, probabilities: Pixels | None, core: Window) -> Pieces | None:
    """None when the block holds no flaw."""
    window = with_next_layer(core, mask.shape)
    if is_blank(mask, window) or not (block := np.asarray(mask[window])).any():
        return None
    maps = None if probabilities is None else np.asarray(probabilities[:, *window])
    regions = find_regions(block, maps, block_size=max(block.shape))
    class_number = np.empty(regions.region.max() + 1, np.uint8)
    class_number[regions.region] = regions.class_number

    corner, size = np.array([cut.start for cut in core]), window_shape(core)
    voxels = np.concatenate([np.empty((0, 3), np.int64), *_first_voxels_of_patches(block, corner, size)])
    run, _ = regions.runs.find(np.ravel_multi_index(tuple(voxels.T), regions.padded_shape))
    ports = np.column_stack([regions.region[run], np.ravel_multi_index(tuple((voxels + corner).T), mask.shape)])

    first = np.column_stack(np.unravel_index(regions.runs.start, regions.padded_shape))
    length, evidence = regions.runs.length.copy(), regions.evidence.copy()
    over = first[:, 2] + length > size[2]
    length[over] -= 1
    if maps is not None:
        evidence[over] -= maps[regions.class_number[over] - 1, first[over, 0], first[over, 1], -1]
    else:
        evidence[over] -= 255
    own = np.flatnonzero((first < size).all(axis=1))
    return Pieces(Rows(first + corner, length, regions.region)[own], evidence[own], class_number, ports)


def _first_voxels_of_patches(block: np.ndarray, corner: np.ndarray, size: tuple[int, ...]) -> list[np.ndarray]:
    found = []
    for axis in range(3):
        for layer, shared in ((0, corner[axis] > 0), (size[axis], block.shape[axis] > size[axis])):
            if shared and (plane := np.moveaxis(block, axis, 0)[layer]).any():
                patches = find_regions(plane, block_size=max(plane.shape))
                starts = patches.runs.start[np.unique(patches.region, return_index=True)[1]]
                found.append(np.insert(np.column_stack(np.unravel_index(starts, patches.padded_shape)), axis, layer, 1))
    return found


def join(count: int, ports: np.ndarray) -> np.ndarray:
    """The flaw of each of `count` pieces, given the rows (piece, name) of all their ports."""
    piece, name = ports[np.argsort(ports[:, 1], kind="stable")].T
    shared = name[1:] == name[:-1]
    return connect(count, piece[:-1][shared], piece[1:][shared])


def tally(keys: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `keys`, which are not negative, in order, and the sum of the `amounts` of each."""
    order = np.argsort(keys, kind="stable")
    first = group_starts(keys[order])
    return keys[order[first]], np.add.reduceat(amounts[order], first)
