"""Labelled flaws, lifted off their smooth background and added elsewhere.

A few parts show each flaw against the same few structures, and a network learns those instead. Unlike a simulated
flaw, a transplant keeps the box that a person drew around it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from flawlens.training.sampling import Source

PER_IMAGE = 6
PER_CROP = 3
ENLARGED_SHARE = 0.2
LEAST_CLARITY = 3.0
"""A flaw's peak over the unevenness around it. Below this, an edge or a neighbour would be lifted with it."""
SMOOTHING = 0.9


@dataclass(frozen=True, eq=False)
class Flaw:
    """What it adds to the pixels of its box, and the noise it was seen against."""

    relief: np.ndarray
    noise: float
    class_number: float


class Transplants:
    def __init__(self, sources: Sequence[Source], *, largest: int) -> None:
        by_group: dict[str, list[Flaw]] = {}
        for source in sources:
            for box in source.boxes[:: 1 + len(source.boxes) // PER_IMAGE]:
                if flaw := _lifted(source, box, largest):
                    by_group.setdefault(source.example.group, []).append(flaw)
        self.flaws = [flaw for own in by_group.values() for flaw in own]
        weights = np.array([len(own) ** -0.5 for own in by_group.values() for _ in own])
        self.chances = weights / max(weights.sum(), 1e-9)

    def add(self, image: np.ndarray, boxes: np.ndarray, valid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Change `image` in place, and give `boxes` with a row for each new flaw."""
        for index in rng.choice(len(self.flaws), PER_CROP, p=self.chances) if self.flaws else ():
            flaw = self.flaws[index]
            relief = np.rot90(flaw.relief, int(rng.integers(4)))[:: rng.choice([-1, 1])]
            # Large flaws are the rarest in the labels and the worst to miss.
            growth = rng.uniform(0.5, 1.3) if rng.random() < ENLARGED_SHARE else rng.uniform(-0.25, 0.5)
            zoom = np.exp(growth + rng.uniform(-0.15, 0.15, 2))
            sides = np.minimum((zoom * relief.shape[:2]).round().astype(int), valid.shape)
            start = rng.integers(valid.shape - sides + 1)
            window = tuple(map(slice, start, start + sides))
            crowded = ((boxes[:, :2] < start + sides) & (boxes[:, 2:4] > start)).all(1).any()
            noise = _noise(image[window])
            # Where the detector is saturated or black, no flaw could show.
            if crowded or not valid[window].all() or noise < 1e-3:
                continue
            gain = max(1, noise / flaw.noise) * math.exp(rng.uniform(-0.2, 0.8))
            image[window] += gain * np.atleast_3d(cv2.resize(np.ascontiguousarray(relief), sides[::-1].tolist()))
            boxes = np.vstack([boxes, [*start, *(start + sides), flaw.class_number, 1]])
        return boxes


def _lifted(source: Source, box: np.ndarray, largest: int) -> Flaw | None:
    start, stop = box[:2].round().astype(int), box[2:4].round().astype(int)
    sides = stop - start
    if start.min() < 0 or (stop > source.mask.shape).any() or sides.min() < 7 or sides.max() > largest:
        return None
    patch = source.standardise(source.pixels[*map(slice, start, stop)])
    smooth = cv2.GaussianBlur(patch, (0, 0), SMOOTHING).reshape(-1, patch.shape[-1])
    y, x = (axis.ravel() for axis in np.meshgrid(*(np.linspace(-1, 1, side) for side in sides), indexing="ij"))
    radius = np.hypot(y, x)
    rim = np.maximum(np.maximum(abs(y), abs(x)), radius - 0.1) > 0.75
    terms = np.column_stack([np.ones_like(y), y, x, y * x, y * y - x * x])
    relief = smooth - terms @ np.linalg.lstsq(terms[rim], smooth[rim])[0]
    if np.percentile(abs(relief[~rim]), 97) <= LEAST_CLARITY * relief[rim].std():
        return None
    relief *= np.clip((1 - radius) / 0.3, 0, 1)[:, None]
    return Flaw(relief.reshape(patch.shape).astype(np.float32), max(_noise(patch), 1e-3), float(box[4]))


def _noise(patch: np.ndarray) -> float:
    return float(np.abs(patch - cv2.blur(patch, (3, 3)).reshape(patch.shape)).mean())
