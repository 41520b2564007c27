"""From a point on the middle surface of a sheet to its two walls."""

import numpy as np

from flawlens.compiling import inlined, kernel
from flawlens.filters.sheets import Ridges


def wall_reach(sigma: float) -> int:
    """How far from a ridge found at this scale the walls are looked for."""
    return round(2 * sigma + 2)


@inlined
def clamped(volume: np.ndarray, z: int, y: int, x: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """The index of the nearest voxel within the volume."""
    depth, rows, columns = volume.shape
    return (
        np.uint64(min(max(z, 0), depth - 1)),
        np.uint64(min(max(y, 0), rows - 1)),
        np.uint64(min(max(x, 0), columns - 1)),
    )


@inlined
def _along(volume: np.ndarray, place: tuple, step: tuple, count: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    # The offset is rounded before it is added, so that it does not depend on where a block begins.
    t = np.float32(count)
    z, y, x = int(np.rint(t * step[0])), int(np.rint(t * step[1])), int(np.rint(t * step[2]))
    return clamped(volume, place[0] + z, place[1] + y, place[2] + x)


@kernel
def fill_between_walls(
    volume: np.ndarray,
    ridges: Ridges,
    scores: np.ndarray,
    per_unit: np.ndarray,
    reach: int,
    least: float,
    out: np.ndarray,
) -> None:
    """Raises `out` to each ridge's score along its normal, wherever the grey is below half of the sheet's depth.

    The depth is measured from the darker wall, so an edge has none. A depth of `least` allows a score of 0.5.
    """
    places, normals, _ = ridges
    profile = np.empty(2 * reach + 1, np.float32)
    for ridge in range(len(scores)):
        if scores[ridge] <= 0:
            continue
        place = places[ridge, 0], places[ridge, 1], places[ridge, 2]
        step = normals[ridge, 0] * per_unit[0], normals[ridge, 1] * per_unit[1], normals[ridge, 2] * per_unit[2]
        for t in range(2 * reach + 1):
            profile[t] = volume[_along(volume, place, step, t - reach)]
        outer, inner = max(2, reach // 3), max(1, reach // 4)
        before = after = 0.0
        for t in range(outer):
            before, after = before + profile[t], after + profile[2 * reach - t]
        wall, lowest = min(before, after) / outer, reach
        for t in range(reach - inner, reach + inner + 1):
            lowest = t if profile[t] < profile[lowest] else lowest
        depth = wall - profile[lowest]
        if not depth > least / 2:
            continue
        score, level = min(scores[ridge], depth / least - 0.5), wall - depth / 2
        for direction in (-1, 1):
            t = lowest
            while 0 <= t <= 2 * reach and profile[t] < level:
                index = _along(volume, place, step, t - reach)
                out[index] = max(out[index], score)
                t += direction
