"""What a user can choose about a FIB-SEM stack, and which choices cannot be simulated."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from flawlens.simulation import structures
from flawlens.simulation.electrons import MATERIALS, Material
from flawlens.simulation.ranges import ordered
from flawlens.simulation.sem_dirt import Dirt
from flawlens.simulation.structures import DENSEST, MODELS, MOST_SPREAD, Model, Structure
from flawlens.units import Spacing, elongations

Range = tuple[float, float]
Side = Literal["above", "top", "bottom", "left", "right"]
SIDES: dict[Side, Range] = {"above": (0, 0), "top": (-1, 0), "bottom": (1, 0), "left": (0, -1), "right": (0, 1)}
PIXEL, USUAL_DIAMETER = 1e-5, (12.0, 40.0)
LONGEST_RANGE = 500
MOST_VOXELS = 64_000_000
BEHIND = (24, 56)
"""Monte Carlo holds between so many voxels of the specimen behind the last section."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Several = (BeforeValidator(_listed), Field(min_length=1))


class Settings(Dirt, frozen=True):
    """Each stack draws from the ranges and lists. docs/fibsem.md explains them; None is chosen to suit the rest."""

    models: Annotated[tuple[Model, ...], *Several] | None = None
    fraction: Annotated[Range, ordered(0.01, 0.99)] | None = None
    diameter: tuple[str | float, str | float] | None = None
    spread: Annotated[Range, ordered(0, MOST_SPREAD)] = (0.1, 0.55)
    distribution: Literal["log-normal", "uniform"] = "log-normal"
    aspect: Annotated[Range, ordered(0.1, 200)] = (2, 10)
    curl: Annotated[Range, ordered(0, 0.6)] = (0.05, 0.3)
    cluster_size: Annotated[Range, ordered(2, 100)] = (3, 6)
    binder: Annotated[Range, ordered(0, 0.95)] | None = None
    binder_is_solid: bool = False

    renderer: Literal["monte-carlo", "approximate"] = "monte-carlo"
    electrons: Annotated[int, Field(ge=1, le=5000)] = 100
    edge_brightening: Annotated[Range, ordered(0, 3)] = (0.1, 1.3)
    material: Annotated[tuple[Material, ...], *Several] = tuple(MATERIALS.values())
    energy: Annotated[Range, ordered(0.6, 30)] = (2, 5)
    tilt: Annotated[Range, ordered(-60, 60)] = (0, 45)
    detector: Annotated[tuple[Side, ...], *Several] = tuple(SIDES)
    extraction: Annotated[Range, ordered(0, 1)] = (0.3, 1)
    backscatter: Annotated[Range, ordered(0, 1)] = (0, 0.4)
    drift: Annotated[Range, ordered(0, 10)] = (0, 0.3)
    matching: Annotated[Range, ordered(0, 1)] = (0, 1)

    @field_validator("diameter", mode="before")
    @classmethod
    def _two_lengths(cls, given: Any) -> Any:
        if given is None:
            return None
        try:
            smaller, larger = given if isinstance(given, list | tuple) else (given, given)
            return Structure(diameter=smaller).diameter, Structure(diameter=larger).diameter
        except ValueError as error:
            raise ValueError('give one length or [from, to], such as "200nm", or numbers of pixels.') from error

    @field_validator("material", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if any(isinstance(each, str) and each not in MATERIALS for each in _listed(given)):
            raise ValueError(f"choose from {', '.join(MATERIALS)}, or give atomic_number, atomic_mass and density.")
        return [MATERIALS[each] if isinstance(each, str) else each for each in _listed(given)]

    def possible_models(self) -> tuple[Model, ...]:
        """Those asked for, or else all that reach the fraction."""
        densest = self.fraction[1] if self.fraction else 0
        return self.models or tuple(model for model in MODELS if densest <= DENSEST[model])

    def diameters(self, spacing: Spacing) -> Range:
        """In pixels of the finest axis."""
        ends = (2 * Structure(diameter=end).radii(spacing).mean() for end in self.diameter or USUAL_DIAMETER)
        smaller, larger = sorted(map(float, ends))
        return smaller, larger


def as_stack(shape: tuple[int, ...], spacing: Spacing | None) -> tuple[tuple[int, ...], Spacing]:
    """An image is a stack of one section."""
    spacing = spacing or (PIXEL,) * len(shape)
    return (shape, spacing) if len(shape) == 3 else ((1, *shape), (min(spacing), *spacing))


def obstacle(settings: Settings, shape: tuple[int, ...], spacing: Spacing | None) -> str | None:
    """Why some draw from these settings could not be simulated."""
    shape, spacing = as_stack(shape, spacing)
    if math.prod(shape) > MOST_VOXELS:
        return f"A stack may have {MOST_VOXELS:,} voxels, which take about 3.5 GB. Give a smaller --shape."
    for model in settings.possible_models():
        for diameter in settings.diameters(spacing):
            extreme = Structure(
                model=model,
                fraction=settings.fraction[1] if settings.fraction else 0.3,
                diameter=diameter,
                spread=settings.spread[1],
                distribution=settings.distribution,
                aspect=settings.aspect[0],
            )
            # The usual sizes suit even the smallest shape, since the specimen goes on behind the sections.
            deep = max(shape[0], 1 if settings.diameter else math.ceil(diameter) + 1)
            if reason := structures.obstacle(extreme, (deep, *shape[1:]), spacing):
                return reason
    return transport_obstacle(settings, shape, spacing)


def transport_obstacle(settings: Settings, shape: tuple[int, ...], spacing: Spacing) -> str | None:
    """Why Monte Carlo would take too long or too much memory for this stack."""
    if settings.renderer == "approximate":
        return None
    reach = max(material.range(settings.energy[1]) for material in settings.material) / (min(spacing) * 1e6)
    if reach > LONGEST_RANGE:
        return (
            f"At {settings.energy[1]:g} keV electrons reach {reach:.0f} pixels deep; the limit is {LONGEST_RANGE}. "
            "Lower the energy, or give a coarser --spacing."
        )
    if (voxels := np.prod(elongations(spacing, 3) * shape + (BEHIND[1], 0, 0))) > MOST_VOXELS:
        return (
            f"Monte Carlo would hold {voxels:,.0f} cubic voxels, over the limit of {MOST_VOXELS:,}. "
            'Give a smaller --shape, or set renderer = "approximate".'
        )
    return None
