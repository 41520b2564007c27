"""What every label format is read into.

Points are (x, y) in pixels, measured from the outer corner of the first pixel, so that its centre is (0.5, 0.5).
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from flawlens.errors import UsageError
from flawlens.formats.guards import MAX_PIXELS

MAX_POINTS = 100_000
MAX_COORDINATE = 1_000_000
MAX_OUTLINE = 5_000_000

ShapeKind = Literal["box", "polygon", "line", "points", "bitmap"]


class BrokenLabels(UsageError):
    """A file of a label format that cannot be read, as opposed to a file of some other kind."""


@dataclass(frozen=True, eq=False)
class Shape:
    """A box is given by its four corners, since it may be turned. A bitmap is decoded on demand, and lies in the
    rectangle between its two points."""

    label: str
    kind: ShapeKind
    points: np.ndarray
    bitmap: Callable[[], np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class Annotation:
    """The labels of one image. Without shapes or tags, the image is labelled as sound.

    `image` is the path that the file gives, or None when the label file is named after its image.
    `grid` is the (height, width) that the file states. `relative` points are fractions of width and height.
    `tags` are classes of the whole image. `alias` is another name to look for. `embedded` decodes a copy of the image.
    """

    image: str | None
    shapes: list[Shape] = field(default_factory=list)
    grid: tuple[int, int] | None = None
    relative: bool = False
    tags: tuple[str, ...] = ()
    alias: str | None = None
    embedded: Callable[[], np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class LabelFile:
    """`classes` are those that the file declares, in its order. `remarks` say what in it was left out."""

    annotations: list[Annotation]
    classes: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()


def class_name(label: object) -> str:
    """A name without what cannot be seen in it, so that names that look the same are one class."""
    if label is None or isinstance(label, dict | list):
        raise ValueError("a class has no name")
    visible = re.sub(r"\x1b\[[0-9;]*m|[\u200b\ufeff]", "", unicodedata.normalize("NFC", str(label)))
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", visible).strip() or "unnamed"


def shape(label: object, kind: ShapeKind, coordinates: Any, bitmap: Callable[[], np.ndarray] | None = None) -> Shape:
    """A checked shape from pairs, or from a flat run, of x and y."""
    points = np.array(coordinates, dtype=float).reshape(-1, 2)
    if not 0 < len(points) <= MAX_POINTS:
        raise ValueError(f"a shape has {len(points):,} points, where 1 to {MAX_POINTS:,} are allowed")
    if not (np.abs(points) <= MAX_COORDINATE).all():
        raise ValueError(f"a coordinate is missing or beyond {MAX_COORDINATE:,} pixels")
    if bitmap and np.ptp(points, axis=0).prod() > MAX_PIXELS:
        raise ValueError(f"a mask has more than {MAX_PIXELS:,} pixels")
    if kind == "polygon" and np.abs(np.diff(points, axis=0)).sum() > MAX_OUTLINE:
        raise ValueError(f"an outline is longer than {MAX_OUTLINE:,} pixels")
    return Shape(class_name(label), kind, points, bitmap)


def box(label: object, x1: Any, y1: Any, x2: Any, y2: Any) -> Shape:
    return shape(label, "box", [x1, y1, x2, y1, x2, y2, x1, y2])


def ellipse(label: object, centre: Any, radii: Any) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return shape(label, "polygon", np.array(centre, dtype=float) + np.array(radii, dtype=float) * circle)


def scaled(original: Shape, size: np.ndarray) -> Shape:
    """From fractions of (width, height) to pixels, in which the limits apply."""
    return shape(original.label, original.kind, original.points * size)


def turned(original: Shape, degrees: float, pivot: np.ndarray) -> Shape:
    """The shape turned clockwise, as seen on screen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return shape(original.label, original.kind, (original.points - pivot) @ [[cos, sin], [-sin, cos]] + pivot)


def checked_runs(lengths: Any, height: int, width: int) -> np.ndarray:
    runs = np.array(lengths, np.int64)
    if not 0 <= min(height, width) <= max(height, width) <= MAX_COORDINATE:
        raise ValueError(f"a mask is beyond {MAX_COORDINATE:,} pixels a side")
    if runs.min(initial=0) < 0 or runs.sum(dtype=float) != height * width:
        raise ValueError(f"the runs of a mask do not add up to {width}×{height} pixels")
    return runs


def from_runs(runs: np.ndarray, grid: tuple[int, int], order: Literal["C", "F"]) -> np.ndarray:
    """A bitmap from the lengths of runs that are in turn outside and inside."""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(grid, order=order)


def stated_grid(height: Any, width: Any) -> tuple[int, int] | None:
    """Tools write nothing, or zero, for a size they do not know."""
    grid = int(float(height or 0)), int(float(width or 0))
    return grid if min(grid) > 0 else None


@contextmanager
def explained(where: object, title: str) -> Iterator[None]:
    """Turn a missing field or a wrong value into a message that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError, SyntaxError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        if isinstance(error, TypeError | AttributeError):
            cause = "a field is empty or holds the wrong kind of value"
        raise BrokenLabels(
            f"{where} is not valid as {title} labels: {cause}. Correct it or export it again."
        ) from error
