"""Random fields and blurring, for outlines that wander, light that is uneven, and noise."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from scipy.special import ndtri


def smooth_field(rng: np.random.Generator, shape: Sequence[int], cell: Sequence[float]) -> np.ndarray:
    """A float32 field of about unit deviation that changes over `cell` pixels along (z,) y, x."""
    counts = [int(length / step) + 2 for length, step in zip(shape, cell, strict=True)]
    knots = rng.standard_normal(counts, dtype=np.float32)
    if len(shape) == 2:
        return _enlarged(knots, shape)
    planes = np.stack([_enlarged(plane, shape[1:]).ravel() for plane in knots])
    return _enlarged(planes, (shape[0], planes.shape[1])).reshape(shape)


def smooth_curve(rng: np.random.Generator, length: int, cell: float) -> np.ndarray:
    return smooth_field(rng, (1, length), (np.inf, cell))[0]


def waves(rng: np.random.Generator, points: np.ndarray, length: float) -> np.ndarray:
    """A smooth field of unit deviation at `points` (count, axes), made of waves of about this `length`."""
    count = 6
    vectors = directions(rng, count, points.shape[1]).T * rng.uniform(0.5, 1.5, count) * 2 * np.pi / length
    phases = (points @ vectors + rng.uniform(0, 2 * np.pi, count)).astype(np.float32)
    return np.sin(phases).sum(1) * math.sqrt(2 / count)


def directions(rng: np.random.Generator, count: int, axes: int) -> np.ndarray:
    """Unit vectors, uniform on the sphere."""
    vectors = rng.standard_normal((count, axes))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def log_uniform(rng: np.random.Generator, one: float, other: float) -> float:
    return one * (other / one) ** rng.random()


def correlated_noise(rng: np.random.Generator, shape: Sequence[int], taps: Sequence[np.ndarray]) -> np.ndarray:
    """Gaussian float32 noise of unit deviation, up to its faces: white noise filtered with `taps` along each axis."""
    padded = [length + len(each) - 1 for length, each in zip(shape, taps, strict=True)]
    # Looking quantiles up is several times faster than drawing normal numbers.
    white = _normal_quantiles()[rng.integers(2**16, size=padded, dtype=np.uint16)]
    core = tuple(slice(len(each) // 2, len(each) // 2 + length) for length, each in zip(shape, taps, strict=True))
    return filtered(white, [each / np.linalg.norm(each) for each in taps])[core]


def filtered(values: np.ndarray, taps: Sequence[np.ndarray]) -> np.ndarray:
    """A float32 image or volume, filtered along each axis. The result is a new array."""
    if values.ndim == 2:
        return cv2.sepFilter2D(values, -1, taps[1], taps[0])
    result = cv2.sepFilter2D(values.reshape(len(values), -1), -1, np.ones(1), taps[0]).reshape(values.shape)
    for plane in result:
        plane[:] = filtered(plane, taps[1:])
    return result


def _enlarged(knots: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return cv2.resize(knots, (int(shape[1]), int(shape[0])), interpolation=cv2.INTER_CUBIC)


@cache
def _normal_quantiles() -> np.ndarray:
    return ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)
