"""Casting flaws put into a radiograph by attenuation, and a plain casting for those who have no radiograph."""

import math
from collections.abc import Callable
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from pydantic import BaseModel, Field, model_validator

from flawlens.simulation.fields import log_uniform, smooth_field

SHAPE = (512, 512)
CLASSES = ("background", "gas_pore", "shrinkage", "crack", "inclusion")
SHARES = (0.45, 0.25, 0.15, 0.15)
OUTLINE = 0.2
"""A flaw's mask holds what is deeper than this share of its deepest point."""


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Sizes are in pixels, and contrasts are a flaw's peak over the noise around it."""

    voids: Literal["bright", "dark"] = "bright"
    flaws_per_megapixel: Annotated[float, Field(gt=0, le=2000)] = 70
    smallest: Annotated[float, Field(ge=3, le=500)] = 5
    largest: Annotated[float, Field(ge=3, le=500)] = 30
    faintest: Annotated[float, Field(gt=0)] = 2.5
    clearest: Annotated[float, Field(gt=0)] = 12

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for low, high in (("smallest", "largest"), ("faintest", "clearest")):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(f"{low} is above {high}, which is {getattr(self, high):g}. Set both.")
        return self


def add_flaws(rng: np.random.Generator, pixels: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The image with flaws, in its own data type, and their classes. Beyond their blur, no pixel changes."""
    values = np.atleast_3d(pixels).astype(np.float32)
    low, high = float(values.min()), float(values.max())
    negative = settings.voids == "dark"
    # A tenth of the range stands in for the scatter and the offset, which are not known.
    origin = high + (high - low) / 10 if negative else low - (high - low) / 10
    intensity = np.abs(values - origin)
    grey = intensity.mean(-1)
    smooth = cv2.GaussianBlur(grey, (0, 0), 2)
    blur, step = _unsharpness(grey), 0 if pixels.dtype.kind == "f" else 1
    transmission, mask = np.ones(grey.shape, np.float32), np.zeros(grey.shape, np.uint8)
    for _ in range(max(1, rng.poisson(settings.flaws_per_megapixel * grey.size / 1e6))):
        number = 1 + int(rng.choice(len(SHARES), p=SHARES))
        thickness = _thickness(rng, SHAPES[number - 1], log_uniform(rng, settings.smallest, settings.largest), blur)
        if np.greater(thickness.shape, grey.shape).any():
            continue
        start = rng.integers(np.subtract(grey.shape, thickness.shape) + 1)
        window = tuple(map(slice, start, start + thickness.shape))
        core = thickness > OUTLINE
        noise = 1.25 * float(np.abs(grey[window] - smooth[window]).mean())
        depth = max(noise, 0.6 * step) * log_uniform(rng, settings.faintest, settings.clearest)
        behind = smooth[window][core]
        # No void lets through more than the open beam, and nothing shows where the detector is blind.
        if mask[window].any() or behind.max() + depth > smooth.max() or noise <= 0.1 * step:
            continue
        sign = -1 if CLASSES[number] == "inclusion" else 1
        transmission[window] *= np.exp(sign * math.log1p(depth / behind.mean()) * thickness)
        mask[window][core] = number
    # The signal grows with the transmission, and photon noise only with its root.
    signal = smooth[..., None]
    change = signal * (transmission - 1)[..., None] + (intensity - signal) * (np.sqrt(transmission) - 1)[..., None]
    values += -change if negative else change
    if step:
        # Dithering keeps a flaw of a grey level or two from turning into terraces.
        limits = np.iinfo(pixels.dtype)
        values = np.floor(values + 0.99 * rng.random((*grey.shape, 1), np.float32)).clip(limits.min, limits.max)
    return values.reshape(pixels.shape).astype(pixels.dtype), mask


def plain_casting(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A 16-bit radiograph of a plate with ribs, bosses and bores."""
    rows, columns = shape
    plate = 1 + 0.15 * smooth_field(rng, (rows, columns), (300, 300))
    for _ in range(rng.poisson(4 + rows * columns / 1e5)):
        part = np.zeros(shape, np.float32)
        here, there = rng.integers((columns, rows), size=(2, 2)).tolist()
        if rng.random() < 0.5:
            cv2.line(part, here, there, (1,), int(rng.integers(12, 60)))
        else:
            cv2.circle(part, here, int(rng.integers(15, 90)), (1,), -1)
        plate += rng.uniform(0.15, 0.6) * cv2.blur(part, (int(rng.integers(3, 30)),) * 2)
    for _ in range(1 + rng.poisson(1)):
        cv2.circle(
            plate, rng.integers((columns, rows)).tolist(), int(rng.integers(8, 4 + min(shape) // 6 + 8)), (0,), -1
        )
    photons = rng.uniform(8_000, 40_000)
    counts = rng.poisson(photons * cv2.GaussianBlur(0.08 + 0.92 * np.exp(-plate), (0, 0), rng.uniform(0.7, 1.5)))
    return (counts * (56_000 / photons)).clip(0, 65_535).astype(np.uint16)


def _unsharpness(grey: np.ndarray) -> float:
    """The Gaussian blur of the sharpest edges, from how much further blurring flattens them."""
    slopes = []
    for sigma in (1, 3):
        blurred = cv2.GaussianBlur(grey, (0, 0), sigma)
        steepness = cv2.magnitude(*(cv2.Sobel(blurred, cv2.CV_32F, along, 1 - along) for along in (0, 1)))
        slopes.append(float(steepness.max()) + 1e-9)
    ratio = max(slopes[0] / slopes[1], 1.01) ** 2
    # Sobel's own smoothing adds a variance of a half.
    return float(np.clip((9 - ratio) / (ratio - 1) - 0.5, 0.6**2, 2.0**2) ** 0.5)


Shape = Callable[[np.random.Generator, np.ndarray, float], np.ndarray]
"""The thickness of a flaw of about the given size, at places written as x + iy around its middle."""


def _thickness(rng: np.random.Generator, shape: Shape, size: float, blur: float) -> np.ndarray:
    """As the detector sees it, with a peak of 1, and in one piece above `OUTLINE`."""
    line = np.arange(-(reach := math.ceil(1.3 * size + 3 * blur)), reach + 1)
    places = (line + 1j * line[:, None]) * np.exp(2j * np.pi * rng.random())
    thickness = cv2.GaussianBlur(shape(rng, places, size).astype(np.float32), (0, 0), blur)
    thickness = thickness / thickness.max()
    pieces = cv2.connectedComponents((thickness > OUTLINE).view(np.uint8))[1]
    np.minimum(thickness, OUTLINE, out=thickness, where=pieces != pieces.flat[thickness.argmax()])
    x, y, width, height = cv2.boundingRect((thickness > 0.01).view(np.uint8))
    return thickness[y : y + height, x : x + width]


def _chord(places: np.ndarray, radius: float) -> np.ndarray:
    return np.sqrt(np.maximum(radius**2 - np.abs(places) ** 2, 0))


def _gas_pore(rng: np.random.Generator, places: np.ndarray, size: float) -> np.ndarray:
    squeezed = places.real + 1j * places.imag * rng.uniform(1, 1.8)
    angle = np.angle(squeezed)
    wobble = sum(rng.uniform(0, 0.08) * np.cos(lobes * angle + rng.uniform(0, 7)) for lobes in (3, 4))
    return _chord(squeezed * (1 + wobble), size / 2)


def _shrinkage(rng: np.random.Generator, places: np.ndarray, size: float) -> np.ndarray:
    """Cavities that bud from each other, as the gaps between dendrites do."""
    buds = [0j]
    for _ in range(rng.integers(8, 30)):
        bud = buds[rng.integers(len(buds))] + size / 4.5 * np.exp(2j * np.pi * rng.random())
        buds.append(bud if abs(bud) < size else 0j)
    return np.sum([_chord(places - bud, max(1.2, size * rng.uniform(0.08, 0.22))) for bud in buds], 0) ** 0.7


def _crack(rng: np.random.Generator, places: np.ndarray, size: float) -> np.ndarray:
    along = places.real / (1.2 * size)
    course = np.interp(along, np.linspace(-1, 1, 9), np.cumsum(rng.normal(0, size / 14, 9)))
    across = (places.imag - course + course[len(course) // 2, len(course) // 2]) / rng.uniform(0.7, 1.5)
    return np.exp(-(across**2)) * _chord(along, 1)


def _inclusion(rng: np.random.Generator, places: np.ndarray, size: float) -> np.ndarray:
    """A grain with flat faces."""
    normals = np.exp(2j * np.pi * (np.arange(5) + rng.uniform(0, 0.7, 5)) / 5) / rng.uniform(0.25, 0.5, 5) / size
    return np.clip(1 - (places[..., None] * normals).real.max(-1), 0, 0.5)


SHAPES: tuple[Shape, ...] = (_gas_pore, _shrinkage, _crack, _inclusion)
