"""Length, branches and greatest width of flaws, from their skeletons."""

from dataclasses import dataclass

import numpy as np

from flawlens.measure.runs import group_starts, ranges
from flawlens.measure.silhouettes import Silhouettes
from flawlens.measure.thinning import Skeleton, thin

SHORTEST_CHORD = 5
"""Length is summed over chords of at least this many cells. Steps from cell to cell would add up to 8%."""

ROUGHNESS_PX = 2
"""A side branch counts when it sticks out of the flaw by the flaw's width there plus this much."""


@dataclass(frozen=True, eq=False)
class _Branches:
    """Stretches of skeleton between tips and junctions.

    Each has two `ends` (point numbers), at which `degree` branches meet. `of_link` gives the branch of every link.
    """

    ends: np.ndarray
    degree: np.ndarray
    length: np.ndarray
    of_link: np.ndarray


def measure_skeletons(shapes: Silhouettes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each flaw: the length of its skeleton out to the outline, its branches, and its largest inscribed circle.

    All three are NaN for a flaw that is too intricate to thin.
    """
    shapes = shapes.without_pinholes()
    if (skeleton := thin(shapes)) is None:
        unknown = np.full(len(shapes), np.nan)
        return unknown, unknown, unknown
    radius = shapes.clearance(skeleton.points, 0.7 * shapes.thickness[skeleton.flaw])
    # Longer chords for thick flaws keep the skeleton from following the roughness of the outline.
    chord_steps = np.maximum(1.5 * shapes.thickness / (skeleton.cell * shapes.pitch).mean(axis=1), SHORTEST_CHORD)

    length, count = np.zeros((2, len(shapes)))
    links = skeleton.links
    while len(links):
        branches = _trace(links, skeleton, shapes.pitch, chord_steps)
        flaw = skeleton.flaw[branches.ends[:, 0]]
        reach = branches.length + (radius[branches.ends] * (branches.degree == 1)).sum(axis=1)
        length[flaw] = np.bincount(flaw, reach)[flaw]
        count[flaw] = _count(branches, radius, flaw)[flaw]
        # Without a spur its junction dissolves, which changes the other branches of that flaw: trace them again.
        spur = _weakest_spurs(branches, reach, radius, ROUGHNESS_PX * shapes.pitch.mean())
        links = links[(np.isin(flaw, flaw[spur], kind="table") & ~spur)[branches.of_link]]
    return length, np.maximum(count, 1).astype(np.int64), 2 * _largest_radius(shapes, skeleton, radius)


def _trace(links: np.ndarray, skeleton: Skeleton, pitch: np.ndarray, chord_steps: np.ndarray) -> _Branches:
    # Each link is walked both ways: steps 2i and 2i + 1 are each other's reverse.
    tail, head = links.ravel(), links[:, ::-1].ravel()
    degree = np.bincount(tail, minlength=len(skeleton.points))
    last, remaining = _walk_to_ends(tail, head, _passing(degree, skeleton.flaw))

    forward = np.flatnonzero(last < last.reshape(-1, 2)[:, ::-1].ravel())
    is_final = remaining[forward] == 0
    final = forward[is_final]
    of_link = (np.cumsum(is_final) - 1)[last[forward] // 2]
    ends = np.column_stack([head[last[final ^ 1]], head[final]])

    steps = remaining[final ^ 1] + 1
    chords = np.maximum(np.rint(steps / chord_steps[skeleton.flaw[ends[:, 0]]]), 1).astype(np.int64)
    first_chord = np.cumsum(chords) - chords
    chord = first_chord[of_link] + remaining[forward] * chords[of_link] // steps[of_link]
    dy, dx = (np.bincount(chord, along[head[forward]] - along[tail[forward]]) for along in skeleton.points.T)
    length = np.add.reduceat(np.hypot(dy * pitch[0], dx * pitch[1]), first_chord)
    return _Branches(ends, degree[ends], length, of_link)


def _passing(degree: np.ndarray, flaw: np.ndarray) -> np.ndarray:
    """Points that a branch passes through. A ring has no tip or junction, so it is cut open at its first point."""
    passing = degree == 2
    points = np.flatnonzero(degree)
    first = group_starts(flaw[points])
    passing[points[first[np.logical_and.reduceat(passing[points], first)]]] = False
    return passing


def _walk_to_ends(tail: np.ndarray, head: np.ndarray, passing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step, the last step of its branch in that direction, and the number of steps up to it."""
    step = np.arange(len(tail))
    # Two steps leave a passing point; their sum less the way back is the way on.
    onward = np.bincount(tail, step).astype(np.int64)[head] - (step ^ 1)
    last, remaining = np.where(passing[head], onward, step), passing[head].astype(np.int64)
    while (further := remaining[last]).any():
        remaining += further
        last = last[last]
    return last, remaining


def _weakest_spurs(branches: _Branches, reach: np.ndarray, radius: np.ndarray, roughness: float) -> np.ndarray:
    """Side branches that are mere bumps of the outline: one per junction, so that a forked end keeps its length."""
    junction = np.where(branches.degree[:, 0] == 1, branches.ends[:, 1], branches.ends[:, 0])
    on_the_side = (branches.degree.min(axis=1) == 1) & (branches.degree.max(axis=1) > 2)
    spurs = np.flatnonzero(on_the_side & (reach - radius[junction] < 2 * radius[junction] + roughness))
    spurs = spurs[np.lexsort([reach[spurs], junction[spurs]])]
    weakest = np.zeros(len(reach), bool)
    weakest[spurs[group_starts(junction[spurs])]] = True
    return weakest


def _count(branches: _Branches, radius: np.ndarray, flaw: np.ndarray) -> np.ndarray:
    """Branches per flaw. A crossing thins to two junctions close together, whose link is no branch."""
    inner = (branches.degree.min(axis=1) > 2) & (branches.length < 1.5 * radius[branches.ends].sum(axis=1))
    return np.bincount(flaw, ~inner)


def _largest_radius(shapes: Silhouettes, skeleton: Skeleton, radius: np.ndarray) -> np.ndarray:
    """The skeleton passes near the centre of the largest circle. The coarser its cells, the more points are tried."""
    coarseness = skeleton.cell.max(axis=1)
    tries = np.minimum(2 * coarseness - 1, np.bincount(skeleton.flaw))
    flaw, rank = ranges(tries)
    best = np.lexsort([-radius, skeleton.flaw])[group_starts(skeleton.flaw)[flaw] + rank]
    climbed = shapes.climb(skeleton.points[best], radius[best], coarseness[flaw] / 2)
    return np.maximum.reduceat(climbed, group_starts(flaw))
