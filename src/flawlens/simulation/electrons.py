"""Electron tracks in bulk material: screened Rutherford scattering with continuous slowing down.

The model is that of Joy, "Monte Carlo Modeling for Electron Microscopy and Microanalysis" (1995).
Energies are in keV and lengths in nanometres.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field
from scipy.integrate import cumulative_trapezoid

from flawlens.compiling import inlined, kernel

LOWEST_ENERGY = 0.5
TRACKS = 8192
FEWEST_STEPS = 24
AVOGADRO, NANOMETRES_PER_CM = 6.02214e23, 1e7


class Material(BaseModel, frozen=True, extra="forbid"):
    """`density` is in g/cm³. A compound has the mass-weighted atomic number, and the mass that keeps its Z/A."""

    atomic_number: Annotated[float, Field(ge=3, le=92)]
    atomic_mass: Annotated[float, Field(ge=6, le=240)]
    density: Annotated[float, Field(ge=0.5, le=23)]

    def range(self, energy: float) -> float:
        """How deep electrons get, after Kanaya and Okayama."""
        return 27.6 * self.atomic_mass * energy**1.67 / (self.atomic_number**0.89 * self.density)

    def stopping_power(self, energy: np.ndarray) -> np.ndarray:
        number = self.atomic_number
        ionisation = (9.76 * number + 58.5 * number**-0.19) / 1000
        per_cm = 78_500 * self.density * number / (self.atomic_mass * energy)
        return per_cm * np.log(1.166 * (energy + 0.85 * ionisation) / ionisation) / NANOMETRES_PER_CM

    def screening(self, energy: np.ndarray) -> np.ndarray:
        return 3.43e-3 * self.atomic_number**0.67 / energy

    def free_path(self, energy: np.ndarray) -> np.ndarray:
        screening, relativity = self.screening(energy), (energy + 511) / (energy + 1022)
        area = 5.21e-21 * (self.atomic_number / energy * relativity) ** 2 * 4 * np.pi / (screening * (1 + screening))
        return self.atomic_mass / (AVOGADRO * self.density * area) * NANOMETRES_PER_CM


MATERIALS = {
    name: Material(atomic_number=number, atomic_mass=mass, density=density)
    for name, (number, mass, density) in {
        "carbon": (6, 12.011, 2.26),
        "alumina": (10.6, 21.7, 3.95),
        "silica": (10.8, 21.6, 2.2),
        "silicon": (14, 28.085, 2.33),
        "lithium-cobalt-oxide": (19.1, 40.6, 5.05),
        "nickel": (28, 58.693, 8.9),
        "copper": (29, 63.546, 8.96),
        "zirconia": (31.7, 69.8, 5.7),
        "gold": (79, 196.97, 19.3),
    }.items()
}


@dataclass(frozen=True)
class Beam:
    """The microscope. Lengths are in pixels of `pixel` nanometres, and z points into the specimen.

    `tilt` is the angle in degrees from the section's normal towards rising y. `detector` is the (y, x) side that
    secondaries are collected from; its length, up to 1, is how much that side is favoured. Of those that strike a pore
    wall, the share `extraction` is drawn out all the same, falling to 1/e at the depth `extraction_depth`.
    """

    material: Material
    energy: float
    pixel: float
    tilt: float = 0
    detector: tuple[float, float] = (0.0, 0.0)
    extraction: float = 0
    extraction_depth: float = 1

    @property
    def direction(self) -> tuple[float, float, float]:
        return math.cos(math.radians(self.tilt)), math.sin(math.radians(self.tilt)), 0.0

    @property
    def collection(self) -> tuple[float, ...]:
        return tuple(map(float, (*self.detector, self.extraction, self.extraction_depth)))


@inlined
def favour(collection: tuple, direction: tuple) -> float:
    """How much the detector counts a secondary that leaves in this direction."""
    return 1 + collection[0] * direction[1] + collection[1] * direction[2]


@inlined
def collected(collection: tuple, escaping: float, total: float, depth: float) -> float:
    """What is counted of the `total` secondaries from this depth, when `escaping` of them strike no wall."""
    return escaping + (total - escaping) * collection[2] * math.exp(-depth / collection[3])


def bulk_tracks(rng: np.random.Generator, beam: Beam) -> tuple[np.ndarray, np.ndarray, float]:
    """Tracks from the origin through endless material, compressed to equal steps of at most a pixel.

    Returns their points (tracks, steps, 3) in pixels, the stopping power at each step, and the length of a step.
    """
    material, energies = beam.material, np.linspace(beam.energy, LOWEST_ENERGY, 1000)
    travelled = -cumulative_trapezoid(1 / material.stopping_power(energies), energies, initial=0) / beam.pixel
    along, step = np.linspace(0, travelled[-1], max(FEWEST_STEPS, math.ceil(travelled[-1]) + 1), retstep=True)
    energy = np.interp(along, travelled, energies)
    points = _scatter(rng, beam.direction, step, material.free_path(energy) / beam.pixel, material.screening(energy))
    return points, material.stopping_power(energy), float(step)


@kernel
def _scatter(
    rng: np.random.Generator, start: tuple, step: float, free_path: np.ndarray, screening: np.ndarray
) -> np.ndarray:
    points = np.zeros((TRACKS, len(free_path), 3), np.float32)
    for track in points:
        z, y, x, direction = 0.0, 0.0, 0.0, start
        to_collision = free_path[0] * rng.standard_exponential()
        for index in range(1, len(track)):
            left = step
            while left > 0:
                flown = min(left, to_collision)
                z, y, x = z + flown * direction[0], y + flown * direction[1], x + flown * direction[2]
                left, to_collision = left - flown, to_collision - flown
                if to_collision <= 0:
                    chance = rng.random()
                    cosine = 1 - 2 * screening[index] * chance / (1 + screening[index] - chance)
                    direction = _deflected(direction, cosine, 2 * math.pi * rng.random())
                    to_collision = free_path[index] * rng.standard_exponential()
            track[index] = z, y, x
    return points


@inlined
def _deflected(direction: tuple, cosine: float, azimuth: float) -> tuple:
    z, y, x = direction
    sine = math.sqrt(max(1 - cosine * cosine, 0))
    one, other = sine * math.cos(azimuth), sine * math.sin(azimuth)
    # Two perpendiculars that no direction makes singular: Duff et al., "Building an Orthonormal Basis, Revisited".
    sign = math.copysign(1.0, z)
    scale = -1 / (sign + z)
    return (
        cosine * z - one * sign * x - other * y,
        cosine * y + one * sign * x * y * scale + other * (sign + y * y * scale),
        cosine * x + one * (1 + sign * x * x * scale) + other * x * y * scale,
    )
