"""Local aperture from chords: the stretches of flaw along z, y and x through a voxel.

A chord *crosses* the crack when there is room beside its middle, a third of its length each way along both other axes.
The middles of the chords there give the tilt of the crack, and the aperture is the chord's length times the cosine of
that tilt. A voxel takes the aperture of its shortest crossing. Each chord is worked out once, so the time follows the
volume of the crack and not its width.
"""

import math

import numpy as np

from flawlens.compiling import inlined, kernel
from flawlens.measure.surroundings import Surroundings

FURTHER = -1.0
"""The aperture of a voxel in a part too thick for the reach that was tried."""


@inlined
def _filled(bits: np.ndarray, axis: int, along: int, u: int, v: int) -> bool:
    """`u` and `v` are the places on the two axes that follow `axis`, going round."""
    z, y, x = (along, u, v) if axis == 0 else (v, along, u) if axis == 1 else (u, v, along)
    return bits[z, y, x >> 3] >> (x & 7) & 1 == 1


@inlined
def _ends(bits: np.ndarray, axis: int, along: int, u: int, v: int, low: int, high: int) -> tuple[int, int]:
    """Start and exclusive stop of the chord through a flaw voxel, followed no further than `low` and `high`."""
    start, stop = along, along + 1
    while start > low and _filled(bits, axis, start - 1, u, v):
        start -= 1
    while stop < high and _filled(bits, axis, stop, u, v):
        stop += 1
    return start, stop


@inlined
def _beside(around: Surroundings, pitch: np.ndarray, axis: int, u: int, v: int, way: int, room: float) -> tuple:
    """The chord `room` away in one of four ways (less u, more u, less v, more v), but within the scan."""
    other = (axis + 1 + way // 2) % 3
    step = max(1, int(room / pitch[other])) * (way % 2 * 2 - 1)
    place = min(max((v if way // 2 else u) + step, around.scan_low[other]), around.scan_high[other] - 1)
    return (u, place) if way // 2 else (place, v)


@inlined
def _has_room(around: Surroundings, pitch: np.ndarray, axis: int, along: int, u: int, v: int, room: float) -> bool:
    for way in range(4):
        there_u, there_v = _beside(around, pitch, axis, u, v, way, room)
        if not _filled(around.bits, axis, along, there_u, there_v):
            return False
    return True


@inlined
def _across(around: Surroundings, pitch: np.ndarray, axis: int, start: int, stop: int, u: int, v: int) -> float:
    """The aperture at a whole chord, or 0 if it is no crossing."""
    middle, length = (start + stop) // 2, (stop - start) * pitch[axis]
    if not _has_room(around, pitch, axis, middle, u, v, length / 3):
        return 0.0
    low = max(middle - (stop - start) - 2, around.scan_low[axis])
    high = min(middle + (stop - start) + 2, around.scan_high[axis])
    steepness = 0.0
    for side in range(2):
        other, rise, run = (axis + 1 + side) % 3, 0.0, 0
        for way in range(2 * side, 2 * side + 2):
            there_u, there_v = _beside(around, pitch, axis, u, v, way, length / 3)
            there_start, there_stop = _ends(around.bits, axis, middle, there_u, there_v, low, high)
            # A chord that runs on into a branch or out of the scan has no middle; the other side then has to do.
            if there_start > low and there_stop < high:
                rise += (there_start + there_stop - start - stop) * (way % 2 - 0.5)
                run += abs(there_u - u + there_v - v)
        if run < min(max(1, length / 6 / pitch[other]), (around.scan_high[other] - around.scan_low[other]) // 2):
            return 0.0
        steepness += (rise * pitch[axis] / (max(run, 1) * pitch[other])) ** 2
    return length / math.sqrt(1 + steepness)


@inlined
def _from_all_chords(lengths: np.ndarray, shortest_cut: float) -> float:
    """Where nothing crosses, as at a tip or in a very thin sheet: in a slab, 1/aperture² is the sum of 1/chord²."""
    total = 1 / lengths[0] ** 2 + 1 / lengths[1] ** 2 + 1 / lengths[2] ** 2
    return 1 / math.sqrt(total) if total > 0 and shortest_cut * math.sqrt(total) >= 3 else 0.0


@kernel
def _lines_through(first: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corner and size of the box of some rows, and where the numbers of its lines along z, y and x begin."""
    corner, stop = first[0].copy(), first[0].copy()
    for row in range(len(first)):
        for axis in range(3):
            corner[axis] = min(corner[axis], first[row, axis])
            stop[axis] = max(stop[axis], first[row, axis] + (length[row] if axis == 2 else 1))
    size = stop - corner
    return corner, size, np.array([0, size[1] * size[2], size[2] * size[0], size[0] * size[1]]).cumsum()


@kernel
def measure_chords(
    around: Surroundings,
    pitch: np.ndarray,
    reach: np.ndarray,
    first: np.ndarray,
    length: np.ndarray,
    offset: np.ndarray,
    aperture: np.ndarray,
    central: np.ndarray,
) -> None:
    """Fill in the `aperture` of the voxels that have `FURTHER`, from chords of up to `reach` voxels (z, y, x).

    Row i begins at voxel `first[i]` of the scan, and at `offset[i]` in `aperture` and `central`. The aperture is 0
    where it cannot be measured; `central` marks the voxels of the mid-surface.
    """
    corner, size, first_line = _lines_through(first, length)
    # The latest chord in each line: start, stop and aperture.
    latest = np.zeros((first_line[3], 3), np.float32)
    lines = np.empty(3, np.int64)
    place, lengths = np.empty(3, np.int64), np.empty(3)
    for row in range(len(first)):
        for axis in range(3):
            place[axis] = first[row, axis] - around.origin[axis]
        place[2] -= 1
        for voxel in range(offset[row], offset[row] + length[row]):
            place[2] += 1
            if aperture[voxel] != FURTHER:
                continue
            found, shortest, shortest_cut, thick, middle = 0.0, np.inf, np.inf, False, False
            for axis in range(3):
                next_axis, last_axis = (axis + 1) % 3, (axis + 2) % 3
                along, u, v = place[axis], place[next_axis], place[last_axis]
                i = u + around.origin[next_axis] - corner[next_axis]
                j = v + around.origin[last_axis] - corner[last_axis]
                line = lines[axis] = first_line[axis] + i * size[last_axis] + j
                start, stop = int(latest[line, 0]), int(latest[line, 1])
                fresh = along >= stop
                if fresh:
                    start, stop = _ends(around.bits, axis, along, u, v, around.low[axis], around.high[axis])
                    latest[line, 0], latest[line, 1] = start, stop
                lengths[axis] = np.inf
                if stop - start > reach[axis]:
                    continue
                chord = (stop - start) * pitch[axis]
                if start == around.scan_low[axis] or stop == around.scan_high[axis]:
                    shortest_cut = min(shortest_cut, chord)
                    continue
                if fresh:
                    latest[line, 2] = _across(around, pitch, axis, start, stop, u, v)
                lengths[axis], width = chord, latest[line, 2]
                if (width > 0 and not found) or (chord < shortest and (width > 0 or not found)):
                    found, shortest, middle = width, chord, abs(2 * along + 1 - start - stop) <= 1
            for axis in range(0 if found else 3):
                next_axis, last_axis = (axis + 1) % 3, (axis + 2) % 3
                u, v, half = place[next_axis], place[last_axis], reach[axis] // 2
                start, stop = int(latest[lines[axis], 0]), int(latest[lines[axis], 1])
                if stop - start > reach[axis] and not thick:
                    deep = min(max(place[axis], start + half), stop - 1 - half)
                    thick = _has_room(around, pitch, axis, deep, u, v, reach[axis] * pitch[axis] / 4)
            if not thick:
                aperture[voxel] = found if found else _from_all_chords(lengths, shortest_cut)
                central[voxel] = middle and aperture[voxel] > 0
