"""The kinds of image that `simulate` can make. A new simulator is added here and nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from flawlens.errors import UsageError
from flawlens.simulation import ct, glass, radiograph
from flawlens.units import Spacing


@dataclass(frozen=True)
class Simulator:
    """`make` turns a random generator and a shape into an image and its mask. `shape` is the usual one.

    `impress` puts flaws into a user's image, given an instance of `settings`. `task` is the one it usually trains.
    """

    make: Callable[[np.random.Generator, tuple[int, int]], tuple[np.ndarray, np.ndarray]]
    shape: tuple[int, int]
    spacing: Spacing | None
    classes: tuple[str, ...]
    description: str
    impress: Callable[[np.random.Generator, np.ndarray, Any], tuple[np.ndarray, np.ndarray]] | None = None
    settings: type[BaseModel] = BaseModel
    task: str = "segment"


SIMULATORS = {
    "glass-edge": Simulator(
        glass.glass_edge,
        glass.SHAPE,
        glass.SPACING,
        ("background", "lateral_crack"),
        "A wheel-cut glass edge in transmitted light. Shell-shaped lateral cracks are drawn at random along a straight "
        "edge, then dust, uneven light, blur and sensor noise are added. The mask fills the space between the crack "
        "contour and the edge.",
    ),
    "radiograph": Simulator(
        lambda rng, shape: radiograph.add_flaws(rng, radiograph.plain_casting(rng, shape), radiograph.Settings()),
        radiograph.SHAPE,
        None,
        radiograph.CLASSES,
        "Gas pores, shrinkage, cracks and inclusions, put into a radiograph by attenuation with its blur and noise.",
        radiograph.add_flaws,
        radiograph.Settings,
        "detect",
    ),
    "cracks": Simulator(
        lambda rng, shape: ct.cracked(rng, ct.concrete(rng, shape), ct.Settings()),
        (256, 256),
        None,
        ("background", "crack"),
        "Cracks in CT.",
        ct.add_cracks,
        ct.Settings,
    ),
}


def simulator(kind: str) -> Simulator:
    if kind not in SIMULATORS:
        raise UsageError(f"There is no simulator named {kind!r}. Choose from: {', '.join(SIMULATORS)}.")
    return SIMULATORS[kind]
