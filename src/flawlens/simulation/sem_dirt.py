"""What makes real FIB-SEM stacks dirty. Signals are float32 (z, y, x), and about 1 on the cut face."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel
from scipy import ndimage

from flawlens.simulation.fields import log_uniform, smooth_field
from flawlens.simulation.ranges import ordered

Strength = Annotated[tuple[float, float], ordered(0, 1)]


class Dirt(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Deviations as a share of the face's signal, but for the factor `shine_through`, and `blur` in pixels."""

    shine_through: Annotated[tuple[float, float], ordered(0, 3)] = (0.8, 1.3)
    grain_contrast: Strength = (0, 0.15)
    texture: Strength = (0, 0.06)
    curtaining: Strength = (0, 0.12)
    charging: Strength = (0, 0.5)
    brightness: Strength = (0, 0.08)
    blur: Annotated[tuple[float, float], ordered(0, 10)] = (0.4, 1.3)
    noise: Strength = (0.01, 0.14)


def mild(rng: np.random.Generator, strength: tuple[float, float]) -> float:
    """A draw that favours the weak end, as real stacks do."""
    return strength[0] + (strength[1] - strength[0]) * rng.random() ** 2


def dirtied(
    rng: np.random.Generator, signal: np.ndarray, face: np.ndarray, tones: np.ndarray, dirt: Dirt, size: float
) -> np.ndarray:
    """`face` marks the cut grains, `tones` has a value from -1 to 1 for each, and `size` is their diameter."""
    shape = signal.shape
    grain = log_uniform(rng, 2, max(size / 2, 3))
    on_face = mild(rng, dirt.grain_contrast) * tones + mild(rng, dirt.texture) * smooth_field(rng, shape, [grain] * 3)
    on_face += rng.uniform(*dirt.curtaining) * _curtains(rng, face, size)
    signal = signal * np.where(face, np.exp(on_face), np.float32(rng.uniform(*dirt.shine_through)))

    # Poor conductors charge in patches, and most where they stand free.
    patches = smooth_field(rng, shape, [size * rng.uniform(0.7, 3)] * 3).clip(min=0) ** 2
    signal *= 1 + mild(rng, dirt.charging) * patches * np.where(face, np.float32(0.1), np.float32(1))
    unsteady = mild(rng, dirt.brightness)
    signal *= np.exp(unsteady * smooth_field(rng, shape, (8, *[max(4 * size, 200)] * 2)))
    signal *= np.exp(unsteady * (rng.normal(0, 0.5, (len(signal), 1, 1)) + rng.normal(0, 0.1, (*shape[:2], 1))))

    blur, noise, smear = rng.uniform(*dirt.blur), mild(rng, dirt.noise), rng.uniform(0.2, 0.8)
    for section in signal:
        if blur:
            section[:] = cv2.GaussianBlur(section, (0, 0), blur)
        if noise:
            shot = (rng.poisson(section / noise**2) * noise**2 - section).astype(np.float32)
            section += cv2.GaussianBlur(shot, (0, 0), smear, sigmaY=smear / 2)  # The amplifier lags along the line.
    return signal


def _curtains(rng: np.random.Generator, face: np.ndarray, size: float) -> np.ndarray:
    """Grooves along y, the way the ions go: fine ones throughout, and streaks that trail below pores."""
    lasting, width, length = log_uniform(rng, 1, 8), log_uniform(rng, 1.5, 4), size * rng.uniform(0.5, 3)
    fine = smooth_field(rng, face.shape, (lasting, 4 * length, width))
    streaks = smooth_field(rng, face.shape, (lasting, 2 * length, width * rng.uniform(1, 4)))
    shadow = ndimage.uniform_filter1d(~face, 2 * int(length) + 1, 1, np.float32, origin=int(length))
    places = smooth_field(rng, face.shape, (4 * lasting, 2 * length, length)).clip(min=0)
    return 0.4 * fine + streaks * np.abs(streaks) * (shadow + places) * 0.4
