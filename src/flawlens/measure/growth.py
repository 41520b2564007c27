"""Follow flaws through the scans of a load test by their overlap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flawlens.blocks import blocks
from flawlens.measure.alignment import Placed, estimate_shift
from flawlens.measure.pieces import Pieces, find_pieces, join, tally
from flawlens.measure.runs import group_starts
from flawlens.measure.volumes import BLOCK_SIZE, VolumeMeasures
from flawlens.scan import Pixels

UNCHANGED = 0.05
"""A flaw whose volume changes by less than this share has neither grown nor shrunk."""
CHANGES = ("present", "new", "grown", "unchanged", "shrunk", "merged", "split")


@dataclass(frozen=True, eq=False)
class Step:
    """One scan. Each array has an entry per finding: the number of the `crack` that it is, from 1 and the same in all
    steps, its `change` as an index of `CHANGES`, and the voxels of the flaws that it continues, `voxels_before`.

    `parents` has a row (finding, crack) for each crack of the step before that a finding overlaps, and `closed` lists
    the cracks that nothing overlaps. `found_again` is the share of that step's flaw voxels that lie in a flaw, once
    moved by `shift` (z, y, x).
    """

    measured: VolumeMeasures
    crack: np.ndarray
    change: np.ndarray
    voxels_before: np.ndarray
    parents: np.ndarray
    closed: np.ndarray
    cracks_so_far: int
    shift: tuple[int, ...] | None = None
    found_again: float | None = None


def first_step(measured: VolumeMeasures) -> Step:
    count, nothing = len(measured.findings), np.empty((0, 2), np.int64)
    crack = _numbered(np.zeros(count, np.int64), measured.findings.voxels, 0)
    return Step(measured, crack, np.zeros(count, int), np.zeros(count), nothing, nothing[:, 0], count)


def next_step(
    before: Step, earlier: Pixels, later: Pixels, measured: VolumeMeasures, *, align: bool, tick: Callable[[], None]
) -> Step:
    """The step of the mask `later`, which was `measured`. `tick` is called after each block."""
    shift = estimate_shift(earlier, later, before.measured) if align else (0, 0, 0)
    old, new, shared = overlaps(earlier, later, shift, tick=tick)
    was, voxels = before.measured.findings.voxels, measured.findings.voxels
    # A crack's number goes to the part that holds most of it; where cracks merge, the largest gives its number.
    heirs = _best(old, shared)
    kept = heirs[_best(new[heirs], was[old[heirs]])]
    crack = np.zeros(len(voxels), np.int64)
    crack[new[kept]] = before.crack[old[kept]]
    voxels_before = np.bincount(new[heirs], was[old[heirs]], len(voxels))
    conditions = {
        "new": np.bincount(new, minlength=len(voxels)) == 0,
        "split": crack == 0,
        "merged": np.bincount(new[heirs], minlength=len(voxels)) > 1,
        "grown": voxels > (1 + UNCHANGED) * voxels_before,
        "shrunk": voxels < (1 - UNCHANGED) * voxels_before,
    }
    change = np.select(list(conditions.values()), list(map(CHANGES.index, conditions)), CHANGES.index("unchanged"))
    return Step(
        measured,
        _numbered(crack, voxels, before.cracks_so_far),
        change,
        voxels_before,
        np.unique(np.column_stack([new, before.crack[old]]), axis=0),
        np.sort(np.delete(before.crack, old)),
        before.cracks_so_far + len(crack) - len(kept),
        shift,
        float(shared.sum() / was.sum()) if len(was) else None,
    )


def _best(group: np.ndarray, merit: np.ndarray) -> np.ndarray:
    order = np.lexsort([-merit, group])
    return order[group_starts(group[order])]


def _numbered(crack: np.ndarray, voxels: np.ndarray, taken: int) -> np.ndarray:
    """`crack` with the numbers after `taken` in place of its zeros, the largest flaw first."""
    fresh, numbered = np.flatnonzero(crack == 0), crack.copy()
    numbered[fresh[np.argsort(-voxels[fresh], kind="stable")]] = taken + 1 + np.arange(len(fresh))
    return numbered


def overlaps(
    earlier: Pixels, later: Pixels, shift: tuple[int, ...], *, tick: Callable[[], None], block_size: int = BLOCK_SIZE
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of findings of one class that overlap once `earlier` is moved by `shift`, and their shared voxels."""
    grid = tuple((np.abs(shift) + earlier.shape).tolist())
    masks = (
        Placed(earlier, tuple(np.maximum(shift, 0)), grid),
        Placed(later, tuple(np.maximum(np.negative(shift), 0)), grid),
    )
    old, new, links = _Labelling(grid), _Labelling(grid), [np.empty((3, 0), np.int64)]
    for block in blocks(grid, block_size):
        was, now = (find_pieces(mask, None, block.core) for mask in masks)
        if was and now:
            links.append(_shared(was, now, grid) + np.array([[old.count], [new.count], [0]]))
        old.add(was)
        new.add(now)
        tick()
    first, second, voxels = np.concatenate(links, axis=1)
    pairs, voxels = tally(old.findings()[first] << 32 | new.findings()[second], voxels)
    return pairs >> 32, pairs & 0xFFFFFFFF, voxels


def _shared(was: Pieces, now: Pieces, grid: tuple[int, ...]) -> np.ndarray:
    ones, others = was.rows.runs(grid), now.rows.runs(grid)
    one, other = ones.overlapping(others)
    voxels = np.minimum(ones.stop[one], others.stop[other]) - np.maximum(ones.start[one], others.start[other])
    one, other = was.rows.piece[one], now.rows.piece[other]
    alike = was.class_number[one] == now.class_number[other]
    pairs, voxels = tally((one << 32 | other)[alike], voxels[alike])
    return np.stack([pairs >> 32, pairs & 0xFFFFFFFF, voxels])


class _Labelling:
    """Numbers the pieces of one mask as its blocks come, and tells at the end which finding each is part of."""

    def __init__(self, grid: tuple[int, ...]) -> None:
        self.count, self._grid = 0, grid
        self._ports, self._first_voxels = [np.empty((0, 2), np.int64)], [np.empty(0, np.int64)]

    def add(self, pieces: Pieces | None) -> None:
        if pieces:
            self._ports.append(pieces.ports + np.array([self.count, 0]))
            self._first_voxels.append(pieces.first_voxels(self._grid))
            self.count += len(pieces)

    def findings(self) -> np.ndarray:
        flaw = join(self.count, np.concatenate(self._ports))
        first_voxels = np.concatenate(self._first_voxels)
        return np.argsort(np.argsort(first_voxels[_best(flaw, -first_voxels)]))[flaw]
