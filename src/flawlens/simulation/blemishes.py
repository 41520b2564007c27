"""Flaws of no particular material, which teach an anomaly model what an interruption of a good surface looks like."""

import cv2
import numpy as np

from flawlens.simulation.fields import log_uniform

KINDS = {"spot": 0.3, "scratch": 0.25, "stain": 0.15, "texture": 0.3}
"""With their chances."""
RADII = {"spot": (3, 12), "stain": (10, 50), "texture": (20, 130)}
PIXELS_PER_BLEMISH = 22_000
INSIDE = 255
BLACK = -3.5
"""In standardised values. A blemish scales the brightness above this, so its strength follows the image's contrast."""


def add_blemishes(rng: np.random.Generator, image: np.ndarray, donor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The standardised (y, x, channels) `image` with blemishes, and their marks. `donor` lends its texture.

    The marks number the blemishes from 1. Of a large one only the rim is numbered, and the rest is `INSIDE`, since it
    may look as good as any other place.
    """
    spoilt, marks = image.copy(), np.zeros(image.shape[:2], np.uint8)
    shading = _shading(image)
    light = np.maximum(shading - BLACK, 0.5)
    for number in range(1, 1 + np.clip(round(marks.size / PIXELS_PER_BLEMISH), 2, INSIDE - 1)):
        kind = rng.choice(list(KINDS), p=list(KINDS.values()))
        cover = _scratch(rng, marks.shape) if kind == "scratch" else _blot(rng, marks.shape, RADII[kind])
        inside, is_large = cover > 127, kind in ("stain", "texture")
        if not 14 <= inside.sum() <= 0.6 * marks.size or marks[inside].any():
            continue
        if kind == "texture":
            change = np.exp(rng.normal(0, 0.08)) - 1 + _grain(rng, donor, marks.shape) * log_uniform(rng, 0.4, 2)
        else:
            strength = rng.uniform(0.25, 1) * (-1 if rng.random() < 0.7 else 0.7) * (0.7 if is_large else 1)
            tint = rng.normal(0, rng.choice([0.02, 0.15]), image.shape[2]).astype(np.float32)
            change = np.exp(strength + tint - tint.mean()) * (1 + rng.uniform(0, 1.3) * (image - shading) / light) - 1
        softness = log_uniform(rng, 0.7, 4) if is_large else rng.uniform(0.5, 1.3)
        opacity = cv2.GaussianBlur(cover.astype(np.float32) / 255, (0, 0), softness)[..., None]
        spoilt += opacity * (shading + light * change - spoilt)
        marks[inside] = INSIDE if is_large else number
        if is_large:
            marks[cv2.morphologyEx(inside.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 0] = number
    return spoilt, marks


def _shading(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(cv2.blur(cv2.blur(image, (15, 15)), (15, 15)))


def _grain(rng: np.random.Generator, donor: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The donor's detail as a share of its brightness: shifted, zoomed, and at times turned."""
    angle = rng.uniform(0, 360) if rng.random() < 0.3 else 180 * int(rng.integers(2))
    motion: np.ndarray = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), angle, log_uniform(rng, 0.8, 1.6))
    motion[:, 2] += rng.uniform(-60, 60, 2)
    moved = np.atleast_3d(cv2.warpAffine(donor, motion, shape[::-1], borderMode=cv2.BORDER_REFLECT))
    shading = _shading(moved)
    return ((moved - shading) / np.maximum(shading - BLACK, 0.5)).clip(-0.6, 0.6)


def _blot(rng: np.random.Generator, shape: tuple[int, ...], radii: tuple[int, int]) -> np.ndarray:
    angles, orders = np.linspace(0, 2 * np.pi, 64, endpoint=False), np.arange(2, 12)[:, None]
    waves = rng.normal(size=orders.shape) / orders * np.cos(orders * angles + rng.uniform(0, 2 * np.pi, orders.shape))
    radius = log_uniform(rng, *radii) * np.exp(rng.uniform(0.05, 0.5) * waves.sum(0))
    stretch = log_uniform(rng, 1, 1.4)
    outline = radius * (np.cos(angles) * stretch + 1j * np.sin(angles) / stretch)
    return cv2.fillPoly(np.zeros(shape, np.uint8), [_placed(rng, outline, shape)], (255,), cv2.LINE_AA, 4)


def _scratch(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    headings = rng.normal(0, rng.uniform(0, 0.25), 16).cumsum() + rng.normal(0, rng.uniform(0, 0.3), 16)
    path = np.exp(1j * headings).cumsum() * log_uniform(rng, 25, 200) / len(headings)
    points, width = _placed(rng, path - path.mean(), shape), int(rng.integers(1, 4))
    return cv2.polylines(np.zeros(shape, np.uint8), [points], False, (255,), width, cv2.LINE_AA, 4)


def _placed(rng: np.random.Generator, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Complex points, turned and put anywhere, as (x, y) in sixteenths of a pixel. Many go on the border, as chips."""
    place = rng.random(2)
    if rng.random() < 0.3:
        place[rng.integers(2)] = rng.integers(2)
    points = points * np.exp(2j * np.pi * rng.random())
    return (16 * (np.column_stack([points.real, points.imag]) + place * shape[::-1])).astype(np.int32)
