"""Pieces of images and of labels, encoded for the viewer."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from fastapi import Query, Response

from flawlens.blocks import Window
from flawlens.datasets.dataset import UNLABELLED
from flawlens.errors import UsageError
from flawlens.formats.masks import palette
from flawlens.report.pictures import shrink_marks
from flawlens.server.studio.images import Plane

SIDE = 512
BACKGROUND_COLOUR = (124, 108, 255)
"""No class has this colour."""


@dataclass(frozen=True)
class Tile:
    """The one in column `x` and row `y` of an image that is halved `level` times."""

    level: Annotated[int, Query(ge=0, le=10)]
    x: Annotated[int, Query(ge=0)]
    y: Annotated[int, Query(ge=0)]

    def window(self, grid: tuple[int, ...], side: int) -> Window:
        if self.y * side >= grid[0] or self.x * side >= grid[1]:
            raise UsageError("This tile lies outside the image.")
        return tuple(slice(at * side, (at + 1) * side) for at in (self.y, self.x))


def image_tile(plane: Plane, tile: Tile, low: float, high: float) -> Response:
    level = plane.level(tile.level)
    return png(windowed(level[tile.window(level.shape, SIDE)], low, high))


def windowed(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((pixels - np.float32(low)) * np.float32(255 / (high - low or 1)) + 0.5).clip(0, 255).astype(np.uint8)


def marks_tile(marks: np.ndarray, tile: Tile, *, fill: int, background: int = 0) -> Response:
    part = marks[tile.window(marks.shape, SIDE << tile.level)]
    # Adding one makes "not labelled" the lowest number, so that any stroke outlasts the shrinking.
    part = np.pad(part + np.uint8(1), [(0, -length % 2**tile.level) for length in part.shape])
    shrunk = shrink_marks(part, (part.shape[0] >> tile.level, part.shape[1] >> tile.level)) - np.uint8(1)
    return png(coloured(shrunk, fill=fill, background=background))


def coloured(marks: np.ndarray, *, fill: int, background: int = 0, outline: int = 255) -> np.ndarray:
    """RGBA. The arguments are the opacities of the flaws, of the background and of the flaws' borders."""
    colours = np.column_stack([palette(256), np.full(256, fill, np.uint8)])
    colours[0], colours[UNLABELLED] = (*BACKGROUND_COLOUR, background), 0
    picture = colours.view(np.uint32)[:, 0].take(marks)[..., None].view(np.uint8)
    border = cv2.morphologyEx(marks, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    picture[..., 3][(border > 0) & (marks > 0) & (marks < UNLABELLED)] = outline
    return picture


def png(picture: np.ndarray) -> Response:
    """Without loss, since a faint flaw must not be smoothed away."""
    if picture.ndim == 3:
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR if picture.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    return Response(cv2.imencode(".png", picture)[1].tobytes(), media_type="image/png")
