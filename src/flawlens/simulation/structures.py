"""Random porous structures: what a user can choose, which choices are impossible, and the voxels."""

import math
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import BaseModel, Field, field_validator
from scipy.optimize import brentq
from scipy.special import ndtri

from flawlens.errors import UsageError
from flawlens.units import Spacing, elongations, format_spacing, parse_spacing

Model = Literal["spheres", "cylinders", "cubes", "cox-spheres", "particles", "fibres"]
MODELS: tuple[Model, ...] = get_args(Model)
DENSEST: dict[Model, float] = dict.fromkeys(MODELS, 0.99) | {"cox-spheres": 0.9, "particles": 0.75, "fibres": 0.4}
MOST_GRAINS: dict[Model, int] = dict.fromkeys(MODELS, 5_000_000) | {"particles": 200_000, "fibres": 30_000}
"""Counted as cubes of one diameter that the solid would fill, so a fibre is as many as it is long."""
MOST_VOXELS, MOST_SPREAD = 1024**3, 0.9


class Structure(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """`fraction` is the solid's share of the volume.

    Attributes
    ----------
    diameter
        The mean, or a cube's edge. Text has a unit; a number counts voxels of the finest axis.
    spread
        The standard deviation of the diameter, over its mean.
    aspect
        The length of a cylinder or fibre, in its diameters.
    curl
        The angle in radians by which a fibre turns over one diameter.
    cluster_size
        The diameter of the clusters of `cox-spheres`, in grain diameters.
    """

    model: Model = "spheres"
    fraction: Annotated[float, Field(gt=0, lt=1)] = 0.5
    diameter: str | float = 16
    spread: Annotated[float, Field(ge=0, le=MOST_SPREAD)] = 0.25
    distribution: Literal["log-normal", "uniform"] = "log-normal"
    aspect: Annotated[float, Field(ge=0.1, le=200)] = 8
    curl: Annotated[float, Field(ge=0, le=0.6)] = 0.15
    cluster_size: Annotated[float, Field(ge=2, le=100)] = 5

    @field_validator("diameter", mode="before")
    @classmethod
    def _is_a_length(cls, given: Any) -> Any:
        try:
            parse_spacing(given, 1)
        except UsageError as error:
            raise ValueError('give a length with its unit, such as "200nm", or a number of voxels.') from error
        return given

    def radii(self, spacing: Spacing | None) -> np.ndarray:
        """Equally likely values in rising order, in voxels of the finest axis."""
        mean = self.diameter
        if isinstance(mean, str):
            assert spacing, "`obstacle` refuses a unit without a spacing"
            mean = parse_spacing(mean, 1)[0] / min(spacing)
        return mean / 2 * _relative_sizes(self.distribution, self.spread)


@lru_cache
def _relative_sizes(distribution: str, spread: float) -> np.ndarray:
    """Quantiles of mean 1. The log-normal law loses its outer percent, whose giants would swamp any volume."""
    levels = (np.arange(256) + 0.5) / 256
    if distribution == "uniform":
        return 1 + spread * math.sqrt(12) * (levels - 0.5)

    def sizes(sigma: float) -> np.ndarray:
        values = np.exp(sigma * ndtri(0.01 + 0.98 * levels))
        return values / values.mean()

    return sizes(brentq(lambda sigma: sizes(sigma).std() - spread, 0, 2))


def obstacle(structure: Structure, shape: tuple[int, ...], spacing: Spacing | None) -> str | None:
    """Why this structure cannot be made at this shape."""
    model, voxel = structure.model, elongations(spacing, 3)
    if isinstance(structure.diameter, str) and spacing is None:
        return f"The diameter {structure.diameter} needs the size of a voxel. Give --spacing."
    if structure.fraction > DENSEST[model]:
        return (
            f"{model} cannot be packed to a fraction of {structure.fraction:g}; the most is {DENSEST[model]:g}. "
            "Lower the fraction, or choose spheres, cylinders or cubes, which may overlap."
        )
    if model == "fibres" and structure.aspect < 2:
        return "A fibre is at least 2 diameters long. Raise the aspect, or choose cylinders."
    radii, size = structure.radii(spacing), voxel * shape
    if radii[0] <= 0:
        return "A uniform distribution this wide would have diameters below zero. Lower the spread to 0.57."
    diameter = 2 * radii.mean()
    if (thinnest := diameter * (min(structure.aspect, 1) if model == "cylinders" else 1)) < voxel.max():
        return (
            f"The grains are {thinnest / voxel.max():.2g} voxels across"
            + (f" at a spacing of {format_spacing(spacing)}" if spacing else "")
            + ", so they would fall between the voxels. Raise the diameter, or give a finer --spacing."
        )
    if diameter > size.max():
        return "A grain is larger than the whole volume. Lower the diameter, or give a larger --shape."
    if math.prod(shape) > MOST_VOXELS:
        return f"The volume has {math.prod(shape):,} voxels, over the limit of 1024³. Give a smaller --shape."
    length = structure.aspect if model == "cylinders" else 1
    count = -math.log1p(-structure.fraction) * np.prod(size + 2 * radii[-1] * max(length, 1)) / diameter**3 / length
    if count > MOST_GRAINS[model]:
        return (
            f"The volume holds {count / MOST_GRAINS[model]:.2g} times as many {model} as can be placed. "
            "Raise the diameter, or give a smaller --shape."
        )
    return None


def grains(
    rng: np.random.Generator, shape: tuple[int, ...], structure: Structure, spacing: Spacing | None = None
) -> np.ndarray:
    """A volume (z, y, x) that is 0 in the pores, and has a random value from 1 to 255 in each grain."""
    from flawlens.simulation import boolean, fibres, particles  # Numba, which settings need not wait for.

    if problem := obstacle(structure, shape, spacing):
        raise UsageError(problem)
    voxel = elongations(spacing, 3)
    given = rng, voxel * shape, structure.fraction, structure.radii(spacing)
    numbers: np.ndarray | slice = slice(None)
    match structure.model:
        case "spheres":
            placed = boolean.spheres(*given)
        case "cylinders":
            placed = boolean.cylinders(*given, structure.aspect)
        case "cubes":
            placed = boolean.cubes(*given)
        case "cox-spheres":
            placed = boolean.clustered_spheres(*given, structure.cluster_size)
        case "particles":
            placed = particles.particles(*given)
        case "fibres":
            placed, numbers = fibres.fibres(*given, structure.aspect, structure.curl)
    return placed.drawn(shape, voxel, rng.integers(1, 256, len(placed.centres), np.uint8)[numbers])


def solid(
    rng: np.random.Generator, shape: tuple[int, ...], structure: Structure, spacing: Spacing | None = None
) -> np.ndarray:
    """A volume (z, y, x) that is True in the solid."""
    return grains(rng, shape, structure, spacing) > 0
