"""Secondary and backscattered signals by Monte Carlo.

Tracks are computed once in bulk material and replayed at every pixel, with straight flights put in wherever an
electron crosses a pore. That holds for one material; binder scatters as the grains do.
"""

import math
from collections.abc import Callable

import numpy as np

from flawlens.compiling import borrowing, kernel
from flawlens.simulation.electrons import TRACKS, Beam, bulk_tracks
from flawlens.simulation.sem_cells import (
    COUNTED,
    DEPTHS,
    ESCAPED,
    NUDGE,
    ONE,
    YIELD,
    Cells,
    cells_of,
    fly,
    value_at,
    vector_in,
)
from flawlens.simulation.sem_specimen import Specimen, dot, moved, specimen_of, unit

Renderer = Callable[[np.random.Generator, float, np.ndarray, np.ndarray], np.ndarray]
"""Gives (secondary, backscattered) for the section at a depth, at these rows and columns. A flat face gives 1."""

SECONDARIES_PER_STOPPING = 50.0
"""In nm/keV: half of the secondaries get out, from an escape depth of 3 nm, and each took 30 eV to make."""
GRAZING = 0.25
DEEP, SURVIVORS = 0.3, 5
"""Russian roulette: of the electrons that sink deeper than this share of the path they have left, one in so many goes
on and counts for them all. Few of them come back, so this halves the work and adds a little noise, but no bias."""


def monte_carlo(rng: np.random.Generator, specimen: Specimen, beam: Beam, electrons: int) -> Renderer:
    tracks = bulk_tracks(rng, beam)
    flat, yields = flat_yields(rng, beam, tracks), _yields(cells_of(rng, specimen, beam), beam, tracks, electrons)
    return lambda *section: yields(*section) / flat[:, None, None]


def flat_yields(rng: np.random.Generator, beam: Beam, tracks: tuple) -> np.ndarray:
    """Secondary and backscattered electrons per primary, from the face of a solid block."""
    block, centre = cells_of(rng, specimen_of(rng, np.ones((2, 2, 2), bool)), beam), np.ones(1)
    return _yields(block, beam, tracks, TRACKS)(rng, 0.0, centre, centre)[:, 0, 0].clip(min=1 / TRACKS)


def _yields(cells: Cells, beam: Beam, tracks: tuple, electrons: int) -> Renderer:
    points, stopping, step = tracks
    setup = (points.reshape(-1, 3), stopping * SECONDARIES_PER_STOPPING, step, beam.direction, electrons)

    def render(rng: np.random.Generator, depth: float, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        firsts = rng.integers(TRACKS, size=(len(rows), len(columns)))
        # The cut bares the cell that the mask shows.
        return _scan(cells, float(int(depth + 0.5)), rows, columns, firsts, *setup)

    return render


@borrowing
def _from_wall(cells: Cells, top: float, inside: tuple, heading: tuple) -> float:
    """What is counted of the secondaries from an electron that crosses a pore wall, at the place `inside` it."""
    walls, wall = cells.walls, value_at(cells.numbers, inside)
    root = min(math.sqrt(inside[0] - top), DEPTHS - 1.001)
    above, below = walls[wall, COUNTED + int(root)], walls[wall, COUNTED + int(root) + 1]
    # A slanted path stays longer within the escape depth.
    slope = max(abs(dot(vector_in(walls, wall), heading)), GRAZING * ONE)
    return walls[wall, YIELD] * (above + (root - int(root)) * (below - above)) / (slope * ONE)


@borrowing
def _from_face(cells: Cells, inside: tuple, heading: tuple) -> float:
    own = cells.walls[value_at(cells.numbers, inside), YIELD] if value_at(cells.clearance, inside) == -1 else ONE
    return own / ONE / max(abs(heading[0]), GRAZING)


@borrowing
def _replay(
    cells: Cells, top: float, hit: tuple, points: np.ndarray, track: int, made: np.ndarray, step: float
) -> tuple:
    """The secondaries counted after the entry at `hit`, and the electrons that come back out."""
    origin, inside, first, index, counted, weight = hit, hit, track * len(made), 1, 0.0, 1.0
    while index < len(made):
        offset = vector_in(points, np.uint64(first + index))
        place = moved(origin, offset, 1.0)
        free = value_at(cells.clearance, place) if place[0] >= top else 1
        if free < 0:
            inside, index = place, index + 1
            left = (len(made) - index) * step
            if left < min(-free - 1, place[0] - top):  # It can reach no surface any more.
                break
            if weight == 1 and place[0] - hit[0] > DEEP * left:
                if track % SURVIVORS:
                    break
                weight = SURVIVORS
            continue
        heading = unit(moved(offset, vector_in(points, np.uint64(first + index - 1)), -1.0))
        if place[0] < top:
            return counted + weight * made[index] * _from_face(cells, inside, heading), weight
        counted += weight * made[index] * _from_wall(cells, top, inside, heading)
        flown = fly(cells.clearance, top, place, heading)
        if flown < 0:
            return counted, weight * (flown == ESCAPED)
        origin, inside = moved(origin, heading, flown), moved(place, heading, flown)
        counted += weight * made[index] * _from_wall(cells, top, inside, heading)
        index += 1
    return counted, 0.0


@kernel
def _scan(
    cells: Cells,
    top: float,
    rows: np.ndarray,
    columns: np.ndarray,
    firsts: np.ndarray,
    points: np.ndarray,
    made: np.ndarray,
    step: float,
    beam: tuple,
    electrons: int,
) -> np.ndarray:
    """Each pixel takes the tracks from its one of `firsts` on. `made` are the secondaries of a crossing, by step."""
    signals = np.zeros((2, len(rows), len(columns)), np.float32)
    for row, column in np.ndindex(len(rows), len(columns)):
        aim = (top + NUDGE, rows[row], columns[column])
        flown = fly(cells.clearance, top, aim, beam)
        if flown < 0:
            continue
        hit, secondaries, backscattered = moved(aim, beam, flown), 0.0, 0.0
        for track in range(firsts[row, column], firsts[row, column] + electrons):
            counted, came_back = _replay(cells, top, hit, points, track % TRACKS, made, step)
            secondaries, backscattered = secondaries + counted, backscattered + came_back
        on_entry = _from_wall(cells, top, hit, beam) if flown else _from_face(cells, hit, beam)
        signals[0, row, column] = made[0] * on_entry + secondaries / electrons
        signals[1, row, column] = backscattered / electrons
    return signals
