"""A porous specimen as smooth fields, so that it has surface normals and can be imaged at any magnification.

Places are (z, y, x) in pixels. The specimen goes on beyond its box as its mirror image.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from flawlens.compiling import borrowing, kernel
from flawlens.simulation.fields import log_uniform, smooth_field

PORE, GRAIN, BINDER = 0, 1, 2
SMOOTHING = 1.0
NEIGHBOURS = tuple(map(tuple, np.vstack([np.eye(3), -np.eye(3)]).tolist()))
FOAM_SIDE = 64


class Specimen(NamedTuple):
    """Matter is where a field exceeds 0.5. Binder is the periodic `foam`, as far as it lies within `binder`.

    A cell of `grains` and `binder` measures `zoom` pixels, and one of `foam` measures `foam_zoom`.
    Binder gives `binder_yield` times the secondaries of a grain.
    """

    grains: np.ndarray
    binder: np.ndarray
    foam: np.ndarray
    zoom: float
    foam_zoom: float
    binder_yield: float


def specimen_of(
    rng: np.random.Generator, solid: np.ndarray, *, zoom: float = 1, binder: float = 0, size: float = 1
) -> Specimen:
    """`binder` is the share of the pore space that fine foam fills, in lumps that cling to grains of `size` pixels."""
    grains = ndimage.gaussian_filter(solid, SMOOTHING, output=np.float32)
    if zoom == 1:  # Every voxel keeps its side of the surface.
        grains = np.where(solid, grains.clip(min=0.51), grains.clip(max=0.49))
    if not binder or solid.all():
        none = np.zeros((2, 2, 2), np.float32)
        return Specimen(grains, none, none, float(zoom), 1.0, 1.0)
    lumps = 4 * rng.random() * ndimage.uniform_filter(grains, 5)
    for weight, cell in ((1, size / 1.5), (0.5, size / 5)):
        lumps += weight * smooth_field(rng, solid.shape, [max(cell / zoom, 2)] * 3)
    lumps += 0.5 - np.quantile(lumps[~solid][::7], 1 - binder)
    white = rng.standard_normal((FOAM_SIDE,) * 3, np.float32)
    fine, coarse = (ndimage.gaussian_filter(white, width, mode="wrap") for width in (1, 3))
    foam = fine / fine.std() + rng.uniform(0, 1) * coarse / coarse.std()
    foam = 0.5 + 0.35 * (foam / foam.std() + rng.uniform(-0.6, 0.6))
    foam_zoom = log_uniform(rng, 0.8, max(size / 40, 1.2))
    return Specimen(grains, lumps, foam, float(zoom), foam_zoom, rng.uniform(0.5, 1.3))


@borrowing
def moved(place: tuple, direction: tuple, length: float) -> tuple:
    return place[0] + length * direction[0], place[1] + length * direction[1], place[2] + length * direction[2]


@borrowing
def dot(one: tuple, other: tuple) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@borrowing
def unit(vector: tuple) -> tuple:
    return moved((0.0, 0.0, 0.0), vector, 1 / math.sqrt(dot(vector, vector) + 1e-20))


@borrowing
def mirrored(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@borrowing
def _neighbours(coordinate: float, length: int, periodic: bool) -> tuple:
    below = math.floor(coordinate - 0.5)
    if periodic:
        return np.uint64(below % FOAM_SIDE), np.uint64((below + 1) % FOAM_SIDE), coordinate - 0.5 - below
    if 0 <= below < length - 1:
        return np.uint64(below), np.uint64(below + 1), coordinate - 0.5 - below
    return np.uint64(mirrored(below, length)), np.uint64(mirrored(below + 1, length)), coordinate - 0.5 - below


@borrowing
def _interpolated(field: np.ndarray, place: tuple, zoom: float, periodic: bool) -> float:
    scale = 1 / zoom
    front, back, z = _neighbours(place[0] * scale, field.shape[0], periodic)
    top, bottom, y = _neighbours(place[1] * scale, field.shape[1], periodic)
    left, right, x = _neighbours(place[2] * scale, field.shape[2], periodic)
    total = 0.0
    for layer, weight in ((front, 1 - z), (back, z)):
        upper = field[layer, top, left] * (1 - x) + field[layer, top, right] * x
        lower = field[layer, bottom, left] * (1 - x) + field[layer, bottom, right] * x
        total += weight * (upper * (1 - y) + lower * y)
    return total


@borrowing
def density(specimen: Specimen, place: tuple) -> float:
    """Above 0.5 in matter."""
    grain = _interpolated(specimen.grains, place, specimen.zoom, False)
    if grain > 0.9 or len(specimen.foam) < FOAM_SIDE:
        return grain
    lump = _interpolated(specimen.binder, place, specimen.zoom, False)
    if lump <= grain:
        return grain
    return max(grain, min(lump, _interpolated(specimen.foam, place, specimen.foam_zoom, True), 1.0))


@borrowing
def phase_at(specimen: Specimen, place: tuple) -> int:
    if _interpolated(specimen.grains, place, specimen.zoom, False) > 0.5:
        return GRAIN
    return BINDER if density(specimen, place) > 0.5 else PORE


@borrowing
def normal_at(specimen: Specimen, place: tuple, phase: int) -> tuple:
    """Pointing out of the matter. Differences over whole cells hide the cells of a magnified grain."""
    normal, span = (0.0, 0.0, 0.0), specimen.zoom if phase == GRAIN else 1.0
    for outwards in NEIGHBOURS:
        normal = moved(normal, outwards, -density(specimen, moved(place, outwards, span)))
    return unit(normal)


@kernel
def phases_in(specimen: Specimen, depth: float, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """In the layer just under a section at `depth`."""
    phases = np.empty((len(rows), len(columns)), np.uint8)
    for row, column in np.ndindex(phases.shape):
        phases[row, column] = phase_at(specimen, (depth + 0.5, rows[row], columns[column]))
    return phases
