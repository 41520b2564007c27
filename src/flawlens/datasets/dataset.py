"""Images with their labels, read on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from flawlens.errors import UsageError
from flawlens.measure.labelling import find_regions
from flawlens.scan import Scan

UNLABELLED = 255
"""Stands for "not labelled" while a mask is being put together; it never leaves this package."""

Kind = Literal["masks", "boxes", "classes", "none"]
Truth = tuple[np.ndarray, np.ndarray | None]
"""Class numbers, and which of them are labelled (None when all are)."""


@dataclass(frozen=True, slots=True)
class Box:
    """`start` and `stop` are in pixels, in axis order, 0-based, with `stop` exclusive."""

    class_number: int
    start: tuple[float, ...]
    stop: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Sample:
    """One image. `name` is its path relative to the data folder; images of one `group` show the same part.

    `boxes` is empty for an image labelled as sound, and None where the labels are not drawn shapes.
    `image_class` is the class number of the whole image, where the labels give one.
    """

    name: str
    path: Path | None
    group: str
    read: Callable[[], Scan]
    mask_reader: Callable[[], Truth] | None = None
    boxes: tuple[Box, ...] | None = None
    image_class: int | None = None

    def read_mask(self) -> Truth:
        if self.mask_reader is None:
            raise UsageError(f"{self.path or self.name} has no mask. Label it with a mask or with polygons.")
        return self.mask_reader()

    def blank_mask(self) -> Truth:
        """Also the mask of an unreadable image, since it raises what is wrong with that."""
        return np.zeros(self.read().grid, np.uint8), None

    def read_boxes(self) -> tuple[Box, ...]:
        """The labelled boxes, or else one around each connected flaw of the mask."""
        return self.boxes if self.boxes is not None else boxes_around(self.read_mask()[0])


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labelled images of a folder, or all of them when `kind` is "none".

    `legend` records how labels became class numbers. `notes` say so in words, with anything else the user should know.
    """

    samples: list[Sample]
    classes: tuple[str, ...]
    kind: Kind
    legend: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def split_unlabelled(mask: np.ndarray) -> Truth:
    valid = mask != UNLABELLED
    if valid.all():
        return mask, None
    mask[~valid] = 0
    return mask, valid


def boxes_around(mask: np.ndarray) -> tuple[Box, ...]:
    bounds = (part.tolist() for part in find_regions(mask).bounds())
    return tuple(Box(number, tuple(start), tuple(stop)) for number, start, stop in zip(*bounds, strict=True))
