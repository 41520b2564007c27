"""Cracks in CT, with every property drawn from the ranges of the settings."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from flawlens.simulation.background import Background, measured
from flawlens.simulation.concrete import Mix, concrete  # noqa: F401
from flawlens.simulation.cracks import Crack, crack
from flawlens.simulation.fields import log_uniform
from flawlens.simulation.impressing import impress
from flawlens.simulation.ranges import Chance, ordered

Range = tuple[float, float]
Model = Literal["brownian", "poisson", "matern", "packing", "stretched"]


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Widths are in voxels of the finest axis. `crack` and `impress` explain the rest."""

    models: Annotated[tuple[Model, ...], Field(min_length=1)] = (
        "brownian",
        "poisson",
        "matern",
        "packing",
        "stretched",
    )
    cracks: Annotated[tuple[int, int], ordered(0, 20)] = (1, 1)
    width: Annotated[Range, ordered(0.5, 200)] = (1, 20)
    growth: Annotated[Range, ordered(0, 1)] = (0, 0)
    variation: Annotated[Range, ordered(0, 0.6)] = (0, 0.4)
    roughening: Annotated[Range, ordered(0, 1)] = (0, 0.5)
    branches: Annotated[tuple[int, int], ordered(0, 20)] = (0, 2)
    tips: Chance = 0.3
    contrast: Annotated[Range, ordered(0.01, 1)] = (0.3, 1)
    fading: Annotated[Range, ordered(0, 1)] = (0, 0.4)
    filling: Annotated[Range, ordered(0, 0.9)] = (0, 0.2)
    concrete: Mix = Mix()


def add_cracks(rng: np.random.Generator, pixels: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    return cracked(rng, measured(pixels), settings)


def cracked(
    rng: np.random.Generator, background: Background, settings: Settings, voxel: Sequence[float] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    count = rng.integers(*settings.cracks, endpoint=True)
    if not count:
        return background.pixels.copy(), np.zeros(background.pixels.shape, np.uint8)
    return impress(
        rng,
        background,
        reduce(or_, (_any_crack(rng, background, settings, voxel) for _ in range(count))),
        contrast=rng.uniform(*settings.contrast),
        fading=_sometimes(rng, settings.fading),
        filling=_sometimes(rng, settings.filling),
        opaque=rng.random() < 0.5,
    )


def _any_crack(
    rng: np.random.Generator, background: Background, settings: Settings, voxel: Sequence[float] | None
) -> Crack:
    shape = background.pixels.shape
    places = (rng.beta(3, 3, (1000, len(shape))) * shape).astype(int)
    first = 0 if background.inside is None else background.inside[tuple(places.T)].argmax()
    return crack(
        rng,
        shape,
        log_uniform(rng, *settings.width),
        model=str(rng.choice(settings.models)),
        through=places[first],
        voxel=voxel,
        branches=int(rng.integers(*settings.branches, endpoint=True)),
        tip=rng.random() < settings.tips,
        variation=_sometimes(rng, settings.variation),
        growth=_sometimes(rng, settings.growth),
        roughening=_sometimes(rng, settings.roughening),
    )


def _sometimes(rng: np.random.Generator, limits: Range) -> float:
    """A range that starts at zero leaves half of the cracks without the trait."""
    return 0.0 if limits[0] == 0 and rng.random() < 0.5 else rng.uniform(*limits)
