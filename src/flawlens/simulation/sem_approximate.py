"""An approximate renderer for bulk training data. It follows no electron.

The beam's first hit is shaded by its slope, by how much of the sky it sees, and by how much pore lies within the
electrons' range. It gives no shot noise.
"""

import math

import numpy as np

from flawlens.compiling import borrowing, kernel
from flawlens.simulation.electrons import Beam, collected, favour
from flawlens.simulation.sem_cells import vector_in
from flawlens.simulation.sem_specimen import BINDER, Specimen, density, dot, moved, normal_at, phase_at
from flawlens.simulation.sem_transport import GRAZING, Renderer

RAYS, PROBES, FORWARD = 12, 12, 0.8
SLOPE_POWER, EDGE_GAIN = 0.8, 9
PROBED = (0.05, 0.33)
"""Probes lie so many electron ranges from a hit, and `FORWARD` times as far again along the beam."""
SEEN_BEHIND = 0.15
"""The share of open sky over the walls that electrons leave by, against that over the hit."""


def approximate(specimen: Specimen, beam: Beam, edges: float = 1) -> Renderer:
    """`edges` scales the edge brightening; 1 is closest to Monte Carlo."""
    reach = beam.material.range(beam.energy) / beam.pixel
    probes = (_spiral(PROBES) + np.multiply(beam.direction, FORWARD)) * np.linspace(*PROBED, PROBES)[:, None] * reach
    tilt_power = 9 / math.sqrt(beam.material.atomic_number)
    setup = (beam.direction, beam.collection, _spiral(RAYS), probes, tilt_power, EDGE_GAIN * edges)
    return lambda rng, depth, rows, columns: _shade(specimen, depth + 0.5, rows, columns, *setup)


def _spiral(count: int) -> np.ndarray:
    """Unit vectors spread evenly over the sphere, from upwards to downwards."""
    z, turns = (np.arange(count) + 0.5) * 2 / count - 1, np.arange(count) * np.pi * (3 - math.sqrt(5))
    return np.column_stack([z, np.sqrt(1 - z * z) * np.cos(turns), np.sqrt(1 - z * z) * np.sin(turns)])


@borrowing
def _openness(specimen: Specimen, place: tuple) -> float:
    return min(max(1.5 - 2 * density(specimen, place), 0.0), 1.0)


@borrowing
def _first_hit(specimen: Specimen, start: tuple, beam: tuple) -> float:
    """The beam's way to the first matter, in steps that grow with depth. Negative if it meets none."""
    before, flown = 0.0, 0.0
    while density(specimen, moved(start, beam, flown)) <= 0.5:
        before, flown = flown, flown * 1.04 + 1
        if flown > 4 * specimen.zoom * len(specimen.grains):
            return -1.0
    for _ in range(5 if flown else 0):
        middle = (before + flown) / 2
        before, flown = (before, middle) if density(specimen, moved(start, beam, middle)) > 0.5 else (middle, flown)
    return flown


@borrowing
def _sky(specimen: Specimen, top: float, start: tuple, ray: tuple) -> float:
    """How freely a ray gets out of the pore, from 0 to 1."""
    free, flown = 1.0 if ray[0] < 0 else 0.0, 1.5
    while free > 0.02 and start[0] + flown * ray[0] > top:
        free *= _openness(specimen, moved(start, ray, flown))
        flown *= 1.8
    return free


@kernel
def _shade(
    specimen: Specimen,
    top: float,
    rows: np.ndarray,
    columns: np.ndarray,
    beam: tuple,
    collection: tuple,
    rays: np.ndarray,
    probes: np.ndarray,
    tilt_power: float,
    edge_gain: float,
) -> np.ndarray:
    signals = np.zeros((2, len(rows), len(columns)), np.float32)
    for row, column in np.ndindex(len(rows), len(columns)):
        aim = (top, rows[row], columns[column])
        flown = _first_hit(specimen, aim, beam)
        if flown < 0:
            continue
        hit, slope, counted, sky = moved(aim, beam, flown), beam[0], 1.0, 1.0
        phase = phase_at(specimen, hit)
        if flown:
            normal = normal_at(specimen, hit, phase)
            slope, escaping, favoured, sky, total = max(-dot(normal, beam), GRAZING), 0.0, 0.0, 0.0, 1e-9
            for index in range(len(rays)):
                ray = vector_in(rays, index)
                weight = dot(normal, ray)
                if weight > 0:
                    free = _sky(specimen, top, moved(hit, normal, 1.0), ray)
                    seen = weight * favour(collection, ray)
                    escaping, favoured = escaping + seen * free, favoured + seen
                    sky, total = sky + weight * free, total + weight
            counted, sky = collected(collection, escaping, favoured, hit[0] - top) / total, sky / total
        thinness, glow = 0.0, 0.0
        for index in range(len(probes)):
            probe = moved(hit, vector_in(probes, index), 1.0)
            if probe[0] > top:
                leak = _openness(specimen, probe) / len(probes)
                thinness, glow = (
                    thinness + leak,
                    glow + leak * collected(collection, SEEN_BEHIND * sky, 1.0, probe[0] - top),
                )
        own = specimen.binder_yield if phase == BINDER else 1.0
        signals[0, row, column] = own * (counted * (beam[0] / slope) ** SLOPE_POWER + edge_gain * glow)
        signals[1, row, column] = ((1 + beam[0]) / (1 + slope)) ** tilt_power * (0.2 + 0.8 * sky) * (1 - thinness / 2)
    return signals
