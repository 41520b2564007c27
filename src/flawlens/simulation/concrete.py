"""CT of sound concrete, in 2D or 3D. Air is 0 and the material about 1. Lengths are in voxels of the finest axis."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import BaseModel

from flawlens.filters.gaussian import gaussian_taps
from flawlens.simulation.background import Background
from flawlens.simulation.drawing import as_volume
from flawlens.simulation.fields import (
    correlated_noise,
    directions,
    filtered,
    log_uniform,
    smooth_curve,
    smooth_field,
)
from flawlens.simulation.mixing import Batch
from flawlens.simulation.ranges import Chance, ordered
from flawlens.units import elongations


class Mix(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Each scan draws from these ranges. `grain` is the largest aggregate; `noise` is relative to the material."""

    packed: Chance = 0
    border: Chance = 0.3
    fibres: Chance = 0.25
    grain: Annotated[tuple[float, float], ordered(4, 2000)] = (8, 120)
    noise: Annotated[tuple[float, float], ordered(0.001, 1)] = (0.02, 0.2)
    blur: Annotated[tuple[float, float], ordered(0.1, 4)] = (0.4, 1.3)


DEFAULT_MIX = Mix()
SHARPENED_SHARE = 0.25
"""A sharp reconstruction kernel leaves dark fringes beside bright grains."""


def concrete(
    rng: np.random.Generator, shape: Sequence[int], mix: Mix = DEFAULT_MIX, voxel: Sequence[float] | None = None
) -> Background:
    blur, noise = rng.uniform(*mix.blur), log_uniform(rng, *mix.noise)
    # Reconstruction correlates the noise within a slice, and often less from one slice to the next.
    spread = blur * rng.uniform(0.4, 1.1)
    taps = tuple(map(gaussian_taps, (spread * rng.uniform(0.4, 1.1), spread, spread)[-len(shape) :]))
    blurring = (gaussian_taps(blur),) * len(shape)
    if rng.random() < SHARPENED_SHARE:
        amount = rng.uniform(0.15, 0.6)
        taps, blurring = _sharpened(taps, amount), _sharpened(blurring, amount)
    with ThreadPoolExecutor(1) as beside:
        speckle = beside.submit(correlated_noise, rng.spawn(1)[0], shape, taps)
        grey, inside = _specimen(rng, shape, mix, elongations(voxel, len(shape)))
        grey = filtered(grey, blurring)
    rings = rng.uniform(0.2, 0.7) * min(noise, 0.08) * _rings(rng, shape[-2:]) if rng.random() < 0.3 else 0
    for plane, grains in zip(as_volume(grey), as_volume(speckle.result()), strict=True):
        plane += noise * grains + rings
    return Background(grey, inside, 0.0, 1.0, noise, noise, reduce(np.multiply.outer, taps), blur)


def _sharpened(taps: Sequence[np.ndarray], amount: float) -> tuple[np.ndarray, ...]:
    kernel = np.array([-amount, 1 + 2 * amount, -amount], np.float32)
    return (*taps[:-2], *(np.convolve(in_slice, kernel) for in_slice in taps[-2:]))


def _specimen(
    rng: np.random.Generator, shape: Sequence[int], mix: Mix, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Before blur and noise."""
    batch, grain = Batch(rng, _paste(rng, shape, sizes), sizes), log_uniform(rng, *mix.grain)
    if rng.random() < mix.packed:
        batch.add_packed_aggregate(grain)
    else:
        batch.add_aggregate(grain, rng.uniform(0.8, 1.35))
    batch.grey /= np.median(batch.grey[(slice(None, None, 4),) * len(shape)])
    if rng.random() < mix.fibres:
        batch.add_fibres()
    batch.add_pores(grain)
    shading = 1 + rng.uniform(0, 0.07) * smooth_field(rng, shape[-2:], [max(shape) * rng.uniform(0.4, 1)] * 2)
    planes = as_volume(batch.grey)
    for plane, drift in zip(planes, rng.uniform(-0.1, 0.1) * np.linspace(-1, 1, len(planes)), strict=True):
        plane *= shading + np.float32(drift)
    return batch.grey, _cut_out(rng, batch.grey, sizes) if rng.random() < mix.border else None


def _paste(rng: np.random.Generator, shape: Sequence[int], sizes: np.ndarray) -> np.ndarray:
    """Mottled by sand too fine to be resolved, and at times layered."""
    cell = log_uniform(rng, 2.5, 10) / sizes
    if rng.random() < 0.2:
        cell *= np.where(np.arange(len(shape)) == rng.integers(len(shape)), 1, rng.uniform(3, 15))
    paste = smooth_field(rng, shape, cell.clip(1).tolist())
    paste *= log_uniform(rng, 0.01, 0.07)
    paste += 1
    return paste


def _rings(rng: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    radius = _distances(shape, np.multiply(shape, rng.uniform(-0.5, 1.5, 2)), np.ones(2))
    profile = smooth_curve(rng, math.ceil(radius.max()) + 1, rng.uniform(1.5, 4))
    return np.interp(radius, np.arange(len(profile)), profile * np.abs(profile)).astype(np.float32)


def _distances(shape: Sequence[int], centre: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(length) * size - place for length, size, place in zip(shape, sizes, centre, strict=True))
    return np.hypot(rows[:, None], columns).astype(np.float32)


def _cut_out(rng: np.random.Generator, grey: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Leave a cylinder or a prism in air, at times with a borehole, a sleeve or an end face. Returns where it is."""
    axis = int(rng.choice(3, p=(0.7, 0.15, 0.15))) if grey.ndim == 3 else 0
    along = np.moveaxis(grey, axis, 0) if grey.ndim == 3 else grey[None]
    across = np.delete(sizes, axis) if grey.ndim == 3 else sizes
    depth, bore = _section(rng, along.shape[1:], across)
    # Beam hardening brightens the rim.
    hardening = 1 + rng.uniform(0, 0.2) * np.exp(-depth.clip(0) / log_uniform(rng, 4, 40))
    along *= np.clip(np.minimum(depth, bore) + 0.5, 0, 1) * hardening
    inside = np.broadcast_to(np.minimum(depth, bore) > 0, along.shape).copy()
    if grey.ndim == 3 and rng.random() < 0.35:
        slant = 0.05 * max(depth.shape) * rng.random() * smooth_field(rng, depth.shape, [max(depth.shape)] * 2)
        face, ends = len(along) * rng.uniform(0.05, 0.25) + slant, slice(None, None, int(rng.choice((-1, 1))))
        for number in range(min(math.ceil(face.max()) + 1, len(along))):
            along[ends][number] *= np.clip(number - face + 0.5, 0, 1)
            inside[ends][number] &= number > face
    if rng.random() < 0.3:
        wall = -depth - log_uniform(rng, 2, 15)
        along += rng.uniform(0.15, 0.5) * wall.clip(0, 1) * np.clip(log_uniform(rng, 3, 30) - wall, 0, 1)
    return np.moveaxis(inside, 0, axis) if grey.ndim == 3 else inside[0]


def _section(rng: np.random.Generator, shape: Sequence[int], sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance from the outer face inwards, and from the borehole outwards."""
    box = np.multiply(shape, sizes)
    side = float(box.min())
    radius = side * (rng.uniform(0.38, 0.48) if rng.random() < 0.4 else log_uniform(rng, 0.5, 5))
    outward = directions(rng, 1, 2)[0]
    centre = box / 2 - outward * max(radius - side * rng.uniform(0.15, 0.45), 0) * (radius > side / 2)
    if rng.random() < 0.6:
        depth = radius - _distances(shape, centre, sizes)
    else:
        y, x = (np.indices(shape).T * sizes - centre).T
        cosine, sine = outward if radius > side / 2 else (1, rng.uniform(-0.05, 0.05))
        depth = radius - np.maximum(np.abs(y * cosine + x * sine), np.abs(x * cosine - y * sine))
    depth = depth + rng.uniform(0, 1.2) ** 2 * smooth_field(rng, shape, [log_uniform(rng, 6, 30)] * 2)
    bore = _distances(shape, box * rng.uniform(0.3, 0.7, 2), sizes) - side * rng.uniform(0.04, 0.16)
    return depth.astype(np.float32), bore if rng.random() < 0.3 else np.full_like(bore, np.inf)
