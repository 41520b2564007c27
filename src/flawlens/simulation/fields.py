"""Smooth random fields, for outlines that wander and light that is uneven."""

import cv2
import numpy as np


def smooth_field(rng: np.random.Generator, shape: tuple[int, int], cell: tuple[float, float]) -> np.ndarray:
    """A float32 field of about unit deviation that changes over `cell` pixels along (y, x)."""
    knots = [int(length / step) + 2 for length, step in zip(shape, cell, strict=True)]
    return cv2.resize(rng.standard_normal(knots, dtype=np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def smooth_curve(rng: np.random.Generator, length: int, cell: float) -> np.ndarray:
    return smooth_field(rng, (1, length), (np.inf, cell))[0]
