"""What a back-lit camera adds to a specimen: dirt, uneven light, blur and sensor noise."""

import cv2
import numpy as np

from flawlens.simulation.fields import smooth_field


def photograph(rng: np.random.Generator, transmission: np.ndarray) -> np.ndarray:
    """The 8-bit picture of a specimen that lets through the share `transmission` (float32) of the light."""
    light = transmission * _dirt(rng, transmission.shape) * _lamp(rng, transmission.shape)
    light = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.7, 1.5))
    # Shot noise grows with the light; read noise does not.
    deviation = np.sqrt(light * rng.uniform(0.02, 0.1) + rng.uniform(0.5, 2))
    light += deviation * rng.standard_normal(light.shape, dtype=np.float32)
    return np.clip(light + 0.5, 0, 255).astype(np.uint8)


def _lamp(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Grey levels without a specimen: exposure, vignetting and blotches."""
    across = np.linspace(-1, 1, shape[1], dtype=np.float32) + rng.uniform(-0.3, 0.3)
    falloff = rng.uniform(130, 225) * (1 - rng.uniform(0.08, 0.26) * across**2)
    return falloff * (1 + rng.uniform(0.015, 0.04) * smooth_field(rng, shape, (300, 450)))


def _dirt(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Transmission of grains and lint on the near face, and of grains on the far face, which are out of focus."""
    expected = rng.uniform(30, 110) * shape[0] * shape[1] / 1e6
    near, far = np.zeros((2, *shape), np.uint8)
    for layer, count, radius in ((near, expected, 1.8), (far, expected / 6, 8.0)):
        for _ in range(rng.poisson(count)):
            angles = np.sort(rng.uniform(0, 2 * np.pi, 9))
            radii = radius * rng.lognormal(0, 0.5) * rng.uniform(0.6, 1.3, 9)
            _draw(rng, layer, radii * np.exp(1j * angles), filled=True)
    for _ in range(rng.poisson(expected / 30)):
        headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.08), 0.12, rng.integers(8, 45)))
        _draw(rng, near, np.cumsum(4 * np.exp(1j * headings)), filled=False)
    return (1 - near * np.float32(0.85 / 255)) * (1 - cv2.GaussianBlur(far, (0, 0), 5) * np.float32(0.3 / 255))


def _draw(rng: np.random.Generator, layer: np.ndarray, outline: np.ndarray, *, filled: bool) -> None:
    """Put `outline`, given as x + iy, anywhere on `layer`."""
    place = rng.uniform(0, layer.shape[::-1])
    points = [np.rint(np.column_stack([outline.real, outline.imag]) + place).astype(np.int32)]
    opacity = (rng.uniform(70, 255),)
    if filled:
        cv2.fillPoly(layer, points, opacity, cv2.LINE_AA)
    else:
        cv2.polylines(layer, points, False, opacity, 1, cv2.LINE_AA)
