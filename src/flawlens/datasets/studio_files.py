"""What the studio stores in a data folder. It is hidden there, so no search for images or labels comes upon it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from PIL import PngImagePlugin
from pydantic import BaseModel, NonNegativeInt, PositiveFloat

from flawlens.datasets.dataset import UNLABELLED, Box
from flawlens.errors import UsageError
from flawlens.formats.labels.documents import read_json
from flawlens.formats.masks import palette, read_painting
from flawlens.settings import check

STUDIO_FOLDER = ".studio"
STATE_KEY, GUESSED_KEY = "flawlens:state", "flawlens:guessed"
"""Texts in a mask's PNG."""

LabelKind = Literal["masks", "boxes", "classes"]
Stored = TypeVar("Stored", bound=BaseModel)


class Project(BaseModel, frozen=True):
    """`kind` is the kind of label in use. Each kind has its own `classes`, whose places are the stored numbers.

    `renamed` gives the present name of a class of the folder's own labels.
    """

    format_version: Literal[1] = 1
    kind: LabelKind
    classes: dict[LabelKind, list[str]]
    renamed: dict[str, str] = {}
    spacing_mm: PositiveFloat | None = None


class Marks(BaseModel, frozen=True, allow_inf_nan=False):
    """The labels of an image that are not pixels. None is "not labelled", and no boxes at all is "sound".

    `guessed` boxes are a model's, and nobody has checked them.
    """

    format_version: Literal[1] = 1
    boxes: tuple[Box, ...] | None = None
    image_class: NonNegativeInt | None = None
    guessed: Literal[True] | None = None


@dataclass(frozen=True)
class StudioFiles:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / STUDIO_FOLDER

    @property
    def project(self) -> Path:
        return self.folder / "project.json"

    def label(self, kind: LabelKind, name: str, z: int | None = None) -> Path:
        """The file for an image, or for the mask of slice `z` of a volume."""
        if kind != "masks":
            return self.folder / kind / f"{name}.json"
        return self.folder / kind / (f"{name}.png" if z is None else f"{name}.slices/{z}.png")

    def slices(self, name: str) -> dict[int, Path]:
        paths = self.label("masks", name, 0).parent.glob("*.png")
        return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))

    def masks(self) -> dict[tuple[str, int | None], Path]:
        """Every mask, by image and slice."""
        folder, found = self.folder / "masks", {}
        for path in folder.rglob("*.png"):
            if match := re.fullmatch(r"(.+?)(?:\.slices/(\d+))?\.png", path.relative_to(folder).as_posix()):
                found[match[1], int(match[2]) if match[2] else None] = path
        return found

    def has_label(self, kind: LabelKind, name: str) -> bool:
        return self.label(kind, name).exists() or (kind == "masks" and bool(self.slices(name)))

    def is_guessed(self, kind: LabelKind, name: str, z: int | None = None) -> bool:
        """Whether a label was taken from the preview or a result, and nobody has confirmed it since."""
        path = self.label(kind, name, z)
        if kind != "masks":
            return path.exists() and bool(read_stored(Marks, path).guessed)
        paths = [path, *self.slices(name).values()] if z is None else [path]
        return any(GUESSED_KEY in texts_of(each) for each in paths)


def texts_of(path: Path) -> dict[Any, Any]:
    """Of a mask, without decoding it."""
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return picture.info
    except (OSError, SyntaxError):  # A damaged file is reported when it is opened.
        return {}


def read_stored(model: type[Stored], path: Path) -> Stored:
    return check(model, read_json(path), f"{path} is damaged, or from a newer flawlens")


def read_plane(path: Path, grid: tuple[int, ...]) -> np.ndarray:
    """Class numbers, with `UNLABELLED` where nothing was painted."""
    painting = read_painting(path)
    if painting.palette is None or not np.array_equal(painting.palette, palette(len(painting.palette))):
        raise UsageError(f"{path} was saved by another program, which lost its class numbers. Restore or delete it.")
    if painting.values.shape != grid:
        raise UsageError(f"{path} was painted on an image of another size. Restore that image, or delete this file.")
    return painting.values if painting.opaque is None else np.where(painting.opaque, painting.values, UNLABELLED)
