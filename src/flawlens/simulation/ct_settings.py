"""What a user can choose about cracks in CT, and which choices cannot be simulated."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from flawlens.simulation.concrete import Mix
from flawlens.simulation.ranges import Chance, ordered
from flawlens.units import elongations

LONGEST = {2: 20_000, 3: 1200}
"""Of a side, in voxels of the finest axis: a surface is held in memory whole."""
MOST_ELONGATED, MOST_FACETS_ACROSS = 10, {2: 2000, 3: 60}
MOST_PACKED = 400**3

Range = tuple[float, float]
Model = Literal["brownian", "poisson", "matern", "packing", "stretched"]
Voxel = Sequence[float] | None


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Lengths are in voxels of the finest axis. `crack` and `impress` explain the rest."""

    models: Annotated[tuple[Model, ...], Field(min_length=1)] = (
        "brownian",
        "poisson",
        "matern",
        "packing",
        "stretched",
    )
    cracks: Annotated[tuple[int, int], ordered(0, 20)] = (1, 1)
    normal: tuple[float, ...] | None = None
    scale: Annotated[Range, ordered(8, 2000)] | None = None
    hurst: Annotated[Range, ordered(0.3, 0.99)] = (0.5, 0.99)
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

    @model_validator(mode="before")
    @classmethod
    def _one_number_holds_everywhere(cls, given: Any) -> Any:
        spoilers = {"width": ("variation", "roughening", "branches", "tips"), "contrast": ("fading", "filling")}
        fixed = [name for name in spoilers if isinstance(given, dict) and isinstance(given.get(name), int | float)]
        return {other: 0 for name in fixed for other in spoilers[name]} | given if fixed else given


def obstacle(settings: Settings, shape: tuple[int, ...], voxel: Voxel) -> str | None:
    """Why these settings cannot be simulated at this shape."""
    axes, sizes = len(shape), elongations(voxel, len(shape))
    longest = float((sizes * shape).max())
    widest = settings.width[1] + settings.growth[1] * max(shape)
    if sizes.max() > MOST_ELONGATED:
        return (
            f"The voxels are {sizes.max():g} times as long as wide, and the limit is {MOST_ELONGATED}. Check --spacing."
        )
    if longest > LONGEST[axes]:
        return f"A side spans {longest:g} finest voxels, over the limit of {LONGEST[axes]}. Give a smaller --shape."
    if widest > 0.8 * longest:
        return f"A crack {widest:g} voxels wide leaves no material. Lower width or growth, or give a larger --shape."
    if settings.concrete.packed and math.prod(shape) > MOST_PACKED:
        return f"Packed stones are limited to {MOST_PACKED:,} voxels. Give a smaller --shape, or set packed = 0."
    if settings.normal is not None and (len(settings.normal) != axes or not any(settings.normal)):
        return f"normal must be {axes} numbers, for {', '.join('zyx'[-axes:])}, and not all zero."
    if settings.scale and settings.scale[0] * MOST_FACETS_ACROSS[axes] < longest:
        return f"The scale makes too many facets. Give at least {longest / MOST_FACETS_ACROSS[axes]:.1f}."
    return None
