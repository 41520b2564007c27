"""What the training images looked like, and how an image plainly differs from them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, FiniteFloat, PositiveInt

from flawlens.inference.signature import signature
from flawlens.scan import Scan

MOST_IMAGES = 500
OUTLIERS = 0.005
"""This share of the training images may be faulty themselves, at either end of each range."""


class Limit(NamedTuple):
    """A trait is doubted `margin` above its range, or below if that is negative.

    `never` and `always` are the least and the most that the bound can be. For a bound below, they are negated.
    """

    trait: str
    margin: float
    doubt: str
    never: float = -math.inf
    always: float = math.inf


LIMITS = (
    Limit("dropout", 0.15, "a part of the frame is blank"),
    Limit("clipped", 0.25, "far more of the image is saturated than in training", always=0.8),
    # A black border in training is no reason to expect a burnt-out part, nor is white air to expect a black one.
    Limit("white", 0.25, "far more of the image is saturated white than in training"),
    Limit("black", 0.25, "far more of the image is saturated black than in training"),
    Limit("glare", 0.02, "the image is overexposed: even what is not saturated is nearly white", never=0.84),
    Limit("flat", 0.25, "far more of the image is blank than in training", always=0.95),
    Limit("colour", 0.12, "the image is far more colourful than the training images"),
    Limit("colour", -0.12, "the image is far less colourful than the training images"),
    Limit("sharpness", -0.1, "the image is far more blurred than the training images", never=2.9),
    Limit("fineness", 0.8, "the image is far grainier than the training images", always=2.9),
    Limit("noise", 1.3, "the image is far noisier than the training images"),
    Limit("noise", -2.2, "the image has far less noise than the training images: is it a test pattern, or filtered?"),
    Limit("texture", 1.2, "the surface is far rougher than in training: is it another material?"),
    Limit("texture", -1.8, "the surface is far smoother than in training: is it another material?"),
    Limit("streaks", -0.03, "the edges and streaks of the training images are missing: is it another material?", -0.23),
)

SURFACE = {
    "noise": 1.2,
    "texture": 1.2,
    "fineness": 1.0,
    "sharpness": 0.7,
    "variety": 0.25,
    "streaks": 0.05,
    "alignment": 0.12,
}
"""The traits that are also judged together, each with the spread that it is granted however alike the images were."""
LEAST_LIMIT = 4
UNLIKE = "the surface is unlike that of the training images: is it another material, or another camera?"


class Cloud(BaseModel, frozen=True):
    """The training images in the `SURFACE` traits, as a Gaussian scaled so that the limit lies at a distance of 1."""

    centre: tuple[FiniteFloat, ...]
    whitening: tuple[tuple[FiniteFloat, ...], ...]

    @classmethod
    def around(cls, points: np.ndarray, limit: float = 1) -> "Cloud":
        covariance = np.cov(points.T, bias=True) + np.diag(np.square(list(SURFACE.values())))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)) / limit
        return cls(centre=points.mean(0).round(4).tolist(), whitening=whitening.round(4).tolist())

    def distances(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm((points - self.centre) @ np.transpose(self.whitening), axis=1)


class Likeness(BaseModel, frozen=True):
    """The lowest and highest value of each trait of `signature`, over so many `images`."""

    images: PositiveInt
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]]
    cloud: Cloud | None = None

    def distance(self, traits: dict[str, float]) -> float | None:
        """Above 1 is doubted. A blank image has no surface to compare."""
        if self.cloud is None or not SURFACE.keys() <= traits.keys():
            return None
        return float(self.cloud.distances(_points([traits]))[0])

    def doubts(self, traits: dict[str, float]) -> Iterator[str]:
        """The plainest come first."""
        for limit in LIMITS:
            if limit.trait in traits and limit.trait in self.ranges:
                side = math.copysign(1, limit.margin)
                if side * traits[limit.trait] > self._bound(limit, side):
                    yield limit.doubt
        if (self.distance(traits) or 0) > 1:
            yield UNLIKE

    def _bound(self, limit: Limit, side: float) -> float:
        """Times `side`, so that beyond is always above. A few images show only a part of the true range."""
        nearest, farthest = sorted(side * end for end in self.ranges[limit.trait])
        margin = abs(limit.margin) + (abs(limit.margin) + farthest - nearest) / (self.images + 1)
        # What was trained on is never doubted.
        return max(min(farthest + margin, limit.always), limit.never, farthest + abs(limit.margin) / 2)


def learn_likeness(scans: Sequence[Scan], groups: Sequence[str] | None = None) -> Likeness | None:
    """From an even sample of `scans`. None if none of them has a signature."""
    step = math.ceil(len(scans) / MOST_IMAGES)
    found = {index: traits for index in range(0, len(scans), step) if (traits := signature(scans[index]))}
    return likeness_of(list(found.values()), groups and [groups[index] for index in found])


def likeness_of(signatures: Sequence[dict[str, float]], groups: Sequence[str] | None = None) -> Likeness | None:
    ranges = {}
    for name in sorted({name for traits in signatures for name in traits}):
        values = np.sort([traits[name] for traits in signatures if name in traits])
        trimmed = int(OUTLIERS * len(values))
        ranges[name] = (round(float(values[trimmed]), 3), round(float(values[-1 - trimmed]), 3))
    return Likeness(images=len(signatures), ranges=ranges, cloud=_cloud(signatures, groups)) if signatures else None


def _cloud(signatures: Sequence[dict[str, float]], groups: Sequence[str] | None) -> Cloud | None:
    """A new part may lie a little farther out than a training part does from the others."""
    textured = [index for index, traits in enumerate(signatures) if SURFACE.keys() <= traits.keys()]
    if not textured:
        return None
    points = _points([signatures[index] for index in textured])
    parts, part = np.unique(np.take(groups, textured) if groups else textured, return_inverse=True)
    apart = np.concatenate([
        Cloud.around(points[part != own] if len(parts) > 1 else points).distances(points[part == own])
        for own in range(len(parts))
    ])  # fmt: skip
    farthest = float(np.quantile(apart, 1 - OUTLIERS, method="higher"))
    return Cloud.around(points, max(LEAST_LIMIT * (1 + 1 / len(parts)), 1.2 * farthest))


def _points(signatures: Sequence[dict[str, float]]) -> np.ndarray:
    return np.array([[traits[name] for name in SURFACE] for traits in signatures])
