"""What the tools do to a label. Points are (x, y) in pixels, from the outer corner of the first pixel."""

from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from flawlens.datasets.dataset import UNLABELLED, Box
from flawlens.datasets.studio_files import Marks
from flawlens.formats.labels.annotation import MAX_COORDINATE, MAX_POINTS, shape
from flawlens.formats.labels.raster import paint

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Points = Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1, max_length=MAX_POINTS)]
ClassNumber = Annotated[int, Field(ge=0, lt=UNLABELLED)]


class Brush(BaseModel):
    """Without a class, it is the eraser."""

    tool: Literal["brush"]
    class_number: ClassNumber | None
    points: Points
    radius: Annotated[float, Field(ge=0.5, le=1000)]

    def apply(self, plane: np.ndarray) -> np.ndarray:
        pixels, reach = np.floor(self.points).astype(np.int32), int(self.radius) + 1
        start, stop = (pixels.min(0) - reach).clip(-reach), np.minimum(pixels.max(0), plane.shape[::-1]) + reach + 1
        if (start >= plane.shape[::-1]).any() or (stop <= 0).any():
            return plane
        spine = np.ones((stop - start)[::-1], np.uint8)
        cv2.polylines(spine, [np.vstack([pixels, pixels[-1:]]) - start], False, 0)
        rows, columns = np.nonzero(cv2.distanceTransform(spine, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= self.radius)
        rows, columns = rows + start[1], columns + start[0]
        inside = (rows >= 0) & (rows < plane.shape[0]) & (columns >= 0) & (columns < plane.shape[1])
        plane[rows[inside], columns[inside]] = UNLABELLED if self.class_number is None else self.class_number
        return plane


class Polygon(BaseModel):
    tool: Literal["polygon"]
    class_number: ClassNumber
    points: Points

    def apply(self, plane: np.ndarray) -> np.ndarray:
        plane[paint([(shape("", "polygon", self.points), 1)], plane.shape).view(bool)] = self.class_number
        return plane


class Fill(BaseModel):
    """Makes background of what is not labelled ("complete") or of everything ("sound"), or takes all labels away."""

    tool: Literal["complete", "sound", "clear"]

    def apply(self, plane: np.ndarray) -> np.ndarray:
        plane[plane == UNLABELLED if self.tool == "complete" else ...] = UNLABELLED if self.tool == "clear" else 0
        return plane


class Boxes(BaseModel):
    """All the boxes of an image: none if it is sound, and None if it is not labelled."""

    tool: Literal["boxes"]
    boxes: list[tuple[ClassNumber, Coordinate, Coordinate, Coordinate, Coordinate]] | None

    def marks(self, grid: tuple[int, ...]) -> Marks:
        """Rows are (class, x, y, x, y). What lies off the image is cut."""
        if self.boxes is None:
            return Marks()
        corners = np.sort(np.reshape([row[1:] for row in self.boxes], (-1, 2, 2))[..., ::-1], 1).clip(0, grid)
        boxes = (Box(row[0], *map(tuple, own.tolist())) for row, own in zip(self.boxes, corners, strict=True))
        kept = tuple(box for box in boxes if box.class_number and np.less(box.start, box.stop).all())
        return Marks(boxes=kept if kept or not self.boxes else None)


class ImageClass(BaseModel):
    tool: Literal["class"]
    class_number: ClassNumber | None

    def marks(self, grid: tuple[int, ...]) -> Marks:
        return Marks(image_class=self.class_number)


PixelEdit = Brush | Polygon | Fill
Edit = Annotated[PixelEdit | Boxes | ImageClass, Field(discriminator="tool")]


def fill_unlabelled(plane: np.ndarray, proposed: np.ndarray) -> np.ndarray:
    """What a person has painted always outranks a model."""
    return np.where(plane == UNLABELLED, proposed, plane)
