"""Random changes to a crop. Geometry moves image and labels together; the rest touches the image alone."""

import math

import cv2
import numpy as np
from scipy import ndimage

from flawlens.training.plan import Augmentation, Plan

UNWARPED_SHARE = 0.25
"""Interpolation smooths the noise, so some crops stay exactly as sharp as images are at inspection."""

OCCASIONAL = 0.3
ELASTIC_CELL = 48


def random_offsets(size: int, strength: Augmentation, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of a crop, its y and x in the image, relative to the crop's centre."""
    matrix = np.diag([-1.0 if rng.random() < share else 1.0 for share in (strength.flip_y, strength.flip_x)])
    if rng.random() < strength.transpose:
        matrix = matrix[::-1]
    warp = rng.random() >= UNWARPED_SHARE
    if warp:
        angle = math.radians(rng.uniform(-1, 1) * strength.rotation)
        rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        shear = np.eye(2) + rng.uniform(-1, 1, (2, 2)) * strength.shear
        matrix = math.exp(rng.uniform(-1, 1) * strength.zoom) * rotation @ shear @ matrix
    line = np.arange(size, dtype=np.float32) - size // 2
    y, x = (down * line[:, None] + across * line for down, across in matrix.astype(np.float32))
    if warp and strength.elastic and rng.random() < OCCASIONAL:
        knots = size // ELASTIC_CELL + 2
        for offsets in (y, x):
            shifts = rng.uniform(-strength.elastic, strength.elastic, (knots, knots)).astype(np.float32)
            offsets += cv2.resize(shifts, (size, size), interpolation=cv2.INTER_CUBIC)
    return y, x


def turn_depth(crop: tuple[np.ndarray, ...], plan: Plan, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Flip the z axis of a cube and its labels, or exchange it with another."""
    step = -1 if rng.random() < plan.flip_z else 1
    other = int(rng.integers(1, 3)) if rng.random() < plan.swap_z else 0
    return tuple(part[::step].swapaxes(0, other) for part in crop)


def vary_appearance(image: np.ndarray, strength: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """`image` is standardised, ((z,) y, x, channels) float32."""
    if strength.blur and rng.random() < OCCASIONAL / 2:
        image = ndimage.gaussian_filter(image, rng.uniform(0.3, 1) * strength.blur, axes=range(image.ndim - 1))
    # A bend in the grey curve stands in for gamma, which standardised values do not allow.
    bend = rng.uniform(-1, 1) * strength.contrast / 3
    gain = math.exp(rng.uniform(-1, 1) * strength.contrast)
    image = (image + bend * np.clip(image, -2, 2) ** 2) * gain + rng.uniform(-1, 1) * strength.brightness
    if strength.noise and rng.random() < OCCASIONAL:
        image += rng.standard_normal((*image.shape[:-1], 1), np.float32) * (rng.random() * strength.noise)
    return image


def erase(image: np.ndarray, valid: np.ndarray, strength: Augmentation, rng: np.random.Generator) -> None:
    """Now and then, blank a rectangle. Nobody could know what was under it, so it counts as unlabelled."""
    if rng.random() < strength.erasing:
        sides = (rng.uniform(0.05, 0.25, valid.ndim) * valid.shape).astype(int)
        corner = rng.integers(valid.shape - sides)
        window = tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))
        image[window], valid[window] = rng.normal(), False
