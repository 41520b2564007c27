"""A wall as its TOML file describes it. Lengths are millimetres, x to the right and y up from the lower left corner."""

import re
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from flawlens.units import to_millimetres

ANGLES = {"right": 0, "up": 90, "left": 180, "down": 270}
MOST_OPENINGS = 200


def _millimetres(text: Any) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+)\s*(\D+)", text.strip()) if isinstance(text, str) else None
    if not found or (length := to_millimetres(found[1], found[2])) is None:
        raise ValueError('write a length in quotes, with a decimal point and a unit, like "2.4 m" or "150 mm".')
    return length


def _degrees(direction: Any) -> Any:
    if not isinstance(direction, str):
        return direction
    if direction.strip().lower() not in ANGLES:
        raise ValueError(f"choose from {', '.join(ANGLES)}, or give an angle in degrees without quotes.")
    return ANGLES[direction.strip().lower()]


Distance = Annotated[float, Field(le=1e6), BeforeValidator(_millimetres)]
Size = Annotated[float, Field(ge=1, le=1e6), BeforeValidator(_millimetres)]


class _Table(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass


class Boards(_Table, frozen=True):
    """`photo_axis` is the axis of the photos along which a board's length runs; by default its longer side does."""

    length: Size
    width: Size
    direction: Literal["horizontal", "vertical"] = "horizontal"
    gap: Distance = 0
    stagger: Annotated[float, Field(ge=0, lt=1)] = 0
    photo_axis: Literal["x", "y"] | None = None
    tolerance: Annotated[float, Field(ge=0, le=1)] = 0.05

    @property
    def size(self) -> tuple[float, float]:
        """Along x and y of the wall."""
        return (self.length, self.width) if self.direction == "horizontal" else (self.width, self.length)


class Opening(_Table, frozen=True):
    x: Distance
    y: Distance
    width: Size
    height: Size


class Pattern(_Table, frozen=True):
    """Knots increase in the direction `gradient`, or with the darkness of `picture`."""

    gradient: Annotated[float, BeforeValidator(_degrees)] | None = None
    picture: Path | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.gradient is None) == (self.picture is None):
            raise ValueError('needs either a gradient or a picture, like gradient = "up".')
        return self


class Wall(_Table, frozen=True):
    width: Size
    height: Size
    boards: Boards
    pattern: Pattern
    opening: Annotated[tuple[Opening, ...], Field(max_length=MOST_OPENINGS)] = ()

    @property
    def box(self) -> np.ndarray:
        """Here and elsewhere a box is (left, bottom, right, top)."""
        return np.array([0, 0, self.width, self.height])

    @property
    def holes(self) -> np.ndarray:
        boxes = [(each.x, each.y, each.x + each.width, each.y + each.height) for each in self.opening]
        return np.reshape(boxes, (-1, 4)).round(3)

    @model_validator(mode="after")
    def _openings_fit(self) -> Self:
        holes = list(enumerate(self.holes, 1))
        for number, hole in holes:
            if (hole[2:] > self.box[2:]).any():
                raise ValueError(f"opening[{number}] reaches beyond the wall. Its x and y are its lower left corner.")
        for (first, one), (second, other) in combinations(holes, 2):
            if shared_area(one, other):
                raise ValueError(f"opening[{first}] and opening[{second}] overlap. Let them end where they meet.")
        return self


def shared_area(boxes: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (np.minimum(boxes[..., 2:], other[2:]) - np.maximum(boxes[..., :2], other[:2])).clip(0).prod(-1)
