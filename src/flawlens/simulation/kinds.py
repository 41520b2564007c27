"""The kinds of image that `simulate` can make. A new simulator is added here and nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flawlens.errors import UsageError
from flawlens.simulation import glass
from flawlens.units import Spacing


@dataclass(frozen=True)
class Simulator:
    """`make` turns a random generator and a shape into an image and its mask. `shape` is the usual one."""

    make: Callable[[np.random.Generator, tuple[int, int]], tuple[np.ndarray, np.ndarray]]
    shape: tuple[int, int]
    spacing: Spacing
    classes: tuple[str, ...]
    description: str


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
}


def simulator(kind: str) -> Simulator:
    if kind not in SIMULATORS:
        raise UsageError(f"There is no simulator named {kind!r}. Choose from: {', '.join(SIMULATORS)}.")
    return SIMULATORS[kind]
