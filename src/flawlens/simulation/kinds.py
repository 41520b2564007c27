"""The kinds of image that `simulate` can make. A new simulator is added here and nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from flawlens.blocks import Window
from flawlens.errors import UsageError
from flawlens.scan import Scan
from flawlens.simulation import glass, radiograph
from flawlens.simulation.windows import piece_of, read_piece
from flawlens.units import Spacing

Shape = tuple[int, ...]
Labelled = tuple[np.ndarray, np.ndarray]
"""Pixels and their mask."""
PieceMaker = Callable[[np.random.Generator, Shape], tuple[Labelled, Window]]


class NoSettings(BaseModel, extra="forbid"):
    pass


@dataclass(frozen=True)
class Simulator:
    """Each function is given an instance of `settings`.

    Attributes
    ----------
    make
        Makes an image from nothing, given a random generator, the shape, the settings and the spacing.
    shape, axes, spacing
        The usual shape, the numbers of axes possible, and the pixel size if the model has one.
    pixel
        The pixel size in millimetres, if the model needs one and takes any, for when the user gives none.
    impress
        Puts flaws into a user's pixels.
    in_scan
        Prepares a user's scan, of any size, and returns a function that puts flaws into a random piece of it.
    obstacle
        Says why the settings cannot be used with a shape and a spacing, or returns None.
    task
        The one that its images usually train.
    """

    make: Callable[[np.random.Generator, Any, Any, Spacing | None], Labelled]
    shape: Shape
    classes: tuple[str, ...]
    description: str
    axes: tuple[int, ...] = (2,)
    spacing: Spacing | None = None
    pixel: float | None = None
    settings: type[BaseModel] = NoSettings
    impress: Callable[[np.random.Generator, np.ndarray, Any], Labelled] | None = None
    in_scan: Callable[[Scan, Any], PieceMaker] | None = None
    obstacle: Callable[[Any, Shape, Spacing | None], str | None] = lambda settings, shape, spacing: None
    task: str = "segment"


def _glass_edge() -> Simulator:
    return Simulator(
        lambda rng, shape, settings, spacing: glass.glass_edge(rng, shape),
        glass.SHAPE,
        ("background", "lateral_crack"),
        "A wheel-cut glass edge in transmitted light. Shell-shaped lateral cracks are drawn at random along a straight "
        "edge, then dust, uneven light, blur and sensor noise are added. The mask fills the space between the crack "
        "contour and the edge.",
        spacing=glass.SPACING,
    )


def _radiograph() -> Simulator:
    def in_scan(scan: Scan, settings: radiograph.Settings) -> PieceMaker:
        def flaw_a_piece(rng: np.random.Generator, shape: Shape) -> tuple[Labelled, Window]:
            window = piece_of(scan, shape, rng)
            return radiograph.add_flaws(rng, read_piece(scan, window, shape), settings), window

        return flaw_a_piece

    def make(rng: np.random.Generator, shape: Shape, settings: radiograph.Settings, _: Spacing | None) -> Labelled:
        plate = radiograph.plain_casting(rng, shape)
        return radiograph.add_flaws(rng, ~plate if settings.voids == "dark" else plate, settings)

    def obstacle(settings: radiograph.Settings, shape: Shape, _: Spacing | None) -> str | None:
        if settings.largest > min(shape):
            return f"A flaw of {settings.largest:g} pixels does not fit. Lower largest, or give a larger --shape."
        return None

    return Simulator(
        make,
        radiograph.SHAPE,
        radiograph.CLASSES,
        "Gas pores, shrinkage, cracks and inclusions, put into a radiograph by attenuation with its blur and noise.",
        settings=radiograph.Settings,
        impress=radiograph.add_flaws,
        in_scan=in_scan,
        obstacle=obstacle,
        task="detect",
    )


def _cracks() -> Simulator:
    from flawlens.simulation import ct, ct_settings  # The other kinds need not wait for Numba.

    return Simulator(
        ct.in_concrete,
        ct.SHAPE,
        ("background", "crack"),
        "Cracks in CT. Fractional Brownian surfaces and minimum-weight surfaces in Voronoi diagrams are dilated, and "
        "impressed with the grey value of air and the scan's blur and noise.",
        axes=(2, 3),
        settings=ct_settings.Settings,
        impress=ct.add_cracks,
        in_scan=ct.in_scan,
        obstacle=ct_settings.obstacle,
    )


def _fibsem() -> Simulator:
    from flawlens.simulation import fibsem, fibsem_settings

    return Simulator(
        fibsem.stack,
        fibsem.SHAPE,
        ("background", "solid"),
        "FIB-SEM sections through a random porous structure, milled along rising z. Deeper matter shines through the "
        "pores. The signal comes from Monte Carlo electron transport, unless the settings name the approximate "
        "renderer. The mask is the solid in the plane of each section.",
        axes=(2, 3),
        pixel=fibsem_settings.PIXEL,
        settings=fibsem_settings.Settings,
        in_scan=fibsem.like_scan,
        obstacle=fibsem_settings.obstacle,
    )


SIMULATORS = {"glass-edge": _glass_edge, "radiograph": _radiograph, "cracks": _cracks, "fibsem": _fibsem}


def simulator(kind: str) -> Simulator:
    if kind not in SIMULATORS:
        raise UsageError(f"There is no simulator named {kind!r}. Choose from: {', '.join(SIMULATORS)}.")
    return SIMULATORS[kind]()
