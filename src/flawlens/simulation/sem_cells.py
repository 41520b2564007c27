"""A specimen cut into cubic cells of one pixel, with all that can be known before any electron is followed."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from flawlens.compiling import borrowing, kernel
from flawlens.simulation.electrons import Beam, collected, favour
from flawlens.simulation.fields import directions
from flawlens.simulation.sem_specimen import BINDER, GRAIN, Specimen, mirrored, moved, normal_at, phases_in, unit

LOST, ESCAPED = -1.0, -2.0
NUDGE, LONGEST_FLIGHT, FARTHEST = 1e-3, 2000, 127
RAYS, DEPTHS = 32, 12
"""Secondaries are followed from each wall cell along so many rays, for sections 0, 1, 4, 9 ... cells above it."""
YIELD, COUNTED, ONE = 3, 4, 63


class Cells(NamedTuple):
    """`clearance` is the distance to the other side of the surface, negative in matter. The cells at -1 are walls.

    `numbers` gives their row in `walls`: the normal, the relative yield, and the share of secondaries that is counted
    at each of the `DEPTHS`. All are bytes in units of 1 / `ONE`, so that they stay in the processor's cache.
    """

    clearance: np.ndarray
    numbers: np.ndarray
    walls: np.ndarray


def cells_of(rng: np.random.Generator, specimen: Specimen, beam: Beam) -> Cells:
    depths, rows, columns = (np.arange(length * specimen.zoom) for length in specimen.grains.shape)
    phases = np.stack([phases_in(specimen, depth, rows + 0.5, columns + 0.5) for depth in depths])
    clearance = np.zeros(phases.shape, np.int8)
    for side, sign in ((phases > 0, -1), (phases == 0, 1)):
        distances = FARTHEST if side.all() else ndimage.distance_transform_cdt(side)[side].clip(max=FARTHEST)
        clearance[side] = sign * distances
    places, numbers = np.argwhere(clearance == -1), np.zeros(phases.shape, np.int32)
    numbers[*places.T] = np.arange(len(places))
    walls = np.zeros((len(places) + 1, COUNTED + DEPTHS), np.int8)
    walls[:, YIELD] = ONE * np.append(np.where(phases[*places.T] == BINDER, specimen.binder_yield, 1), 1)
    _survey_walls(specimen, clearance, places + 0.5, directions(rng, 100 * RAYS, 3), beam.collection, walls)
    return Cells(clearance, numbers, walls)


@kernel
def _survey_walls(
    specimen: Specimen,
    clearance: np.ndarray,
    places: np.ndarray,
    scatter: np.ndarray,
    collection: tuple,
    walls: np.ndarray,
) -> None:
    """A ray that rises by some height before it strikes matter escapes from every section up to that height."""
    escaping = np.empty(DEPTHS)
    for wall in range(len(places)):
        place = vector_in(places, wall)
        normal = normal_at(specimen, place, GRAIN)
        start, total, escaping[:] = moved(place, normal, 1.5), 0.0, 0.0
        for number in range(wall * RAYS, (wall + 1) * RAYS):
            ray = unit(moved(normal, vector_in(scatter, number % len(scatter)), 1.0))  # By Lambert's law.
            total += favour(collection, ray)
            if ray[0] < 0:
                flown = fly(clearance, place[0] - DEPTHS**2, start, ray)
                rise = DEPTHS**2 if flown == ESCAPED else max(place[0] - moved(start, ray, flown)[0], 0)
                for level in range(min(int(math.sqrt(rise)) + 1, DEPTHS)):
                    escaping[level] += favour(collection, ray)
        for axis in range(3):
            walls[wall, axis] = round(ONE * normal[axis])
        for level in range(DEPTHS):
            walls[wall, COUNTED + level] = round(ONE * collected(collection, escaping[level], total, level**2) / RAYS)


@borrowing
def vector_in(vectors: np.ndarray, row: int) -> tuple:
    return np.float64(vectors[row, 0]), np.float64(vectors[row, 1]), np.float64(vectors[row, 2])


@borrowing
def value_at(grid: np.ndarray, place: tuple) -> int:
    z, y, x = place
    if min(z, y, x) >= 0 and z < grid.shape[0] and y < grid.shape[1] and x < grid.shape[2]:
        return grid[np.uint32(z), np.uint32(y), np.uint32(x)]
    depth, rows, columns = grid.shape
    return grid[mirrored(math.floor(z), depth), mirrored(math.floor(y), rows), mirrored(math.floor(x), columns)]


@borrowing
def fly(clearance: np.ndarray, top: float, start: tuple, direction: tuple) -> float:
    """The length of a straight flight up to the next matter, or else ESCAPED above `top`, or LOST."""
    per_z, per_y, per_x = 1 / direction[0], 1 / direction[1], 1 / direction[2]
    flown = 0.0
    while flown < LONGEST_FLIGHT:
        place = moved(start, direction, flown)
        if place[0] < top:
            return ESCAPED
        free = value_at(clearance, place)
        if free < 0:
            return flown
        # On to the side of the cube around this cell that is known to be empty.
        flown += NUDGE + min(
            _to_side(place[0], per_z, free), _to_side(place[1], per_y, free), _to_side(place[2], per_x, free)
        )
    return LOST


@borrowing
def _to_side(coordinate: float, per_cell: float, free: int) -> float:
    return abs((np.floor(coordinate) + 0.5 - coordinate + math.copysign(free - 0.5, per_cell)) * per_cell)
