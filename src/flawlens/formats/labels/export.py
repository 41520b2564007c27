"""Write masks or boxes as COCO or LabelMe, for people to correct in their own tool. Both read back unchanged."""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from flawlens.errors import UsageError
from flawlens.findings import Finding
from flawlens.formats.labels.annotation import MAX_POINTS, Shape
from flawlens.formats.labels.labelme import OWN_KEY
from flawlens.formats.labels.raster import paint
from flawlens.version import __version__

FORMAT_VERSION = 1
Region = tuple[int, np.ndarray, np.ndarray]
"""Class number, the (x, y) of a rectangle's corner, and the region's pixels in that rectangle."""


class Boxes(NamedTuple):
    """A detector's findings, in an image of `shape`."""

    findings: Sequence[Finding]
    shape: tuple[int, ...]


def _labelme_shapes(mask: np.ndarray | Boxes, classes: Sequence[str]) -> list[dict[str, Any]]:
    if isinstance(mask, Boxes):
        return [
            _labelme_shape(classes[box.class_number], "rectangle", np.array([box.start, box.stop])[:, ::-1])
            for box in mask.findings
        ]
    names = ["_background_", *classes[1:]]
    # The largest come first, so that a flaw inside another's hole is drawn over it.
    polygons = [
        (Shape("", "polygon", outline + corner), 0 if place else number)
        for number, corner, pixels in sorted(_regions(mask), key=lambda region: -region[2].size)
        for place, outline in enumerate(_outlines(pixels))
        if len(outline) <= MAX_POINTS
    ]
    shapes = [_labelme_shape(names[number], "polygon", polygon.points) for polygon, number in polygons]
    # What polygons cannot express, such as two classes that cross diagonally, is patched pixel by pixel.
    for number, corner, pixels in _regions(np.where(paint(polygons, mask.shape) != mask, mask + 1, 0)):
        png = base64.b64encode(cv2.imencode(".png", pixels * np.uint8(255))[1].tobytes()).decode()
        shapes.append(
            _labelme_shape(names[number - 1], "mask", np.array([corner, corner + pixels.shape[::-1] - 1]), png)
        )
    return shapes


def write_labelme(path: str | Path, image_path: str | Path, mask: np.ndarray | Boxes, classes: Sequence[str]) -> None:
    """Write a rectangle for each box, or a polygon around each flaw and one labelled _background_ for each hole."""
    document = {
        "version": "5.5.0",
        "flags": {},
        "shapes": _labelme_shapes(mask, classes),
        "imagePath": Path(os.path.relpath(image_path, Path(path).parent)).as_posix(),
        "imageData": None,
        "imageHeight": mask.shape[0],
        "imageWidth": mask.shape[1],
        OWN_KEY: {"format_version": FORMAT_VERSION, "classes": list(classes[1:])},
    }
    Path(path).write_text(json.dumps(document), encoding="ascii")


class CocoWriter:
    """Collects an annotation per flaw: a box, a polygon, or a run-length mask for a flaw with holes."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._entries: list[tuple[str, tuple[int, ...], list[dict[str, Any]]]] = []

    def add(self, name: str, mask: np.ndarray | Boxes) -> None:
        """May be called from several threads."""
        if isinstance(mask, Boxes):
            flaws = list(map(_coco_box, mask.findings))
        else:
            flaws = [_coco_annotation(region, mask.shape) for region in _regions(mask)]
        self._entries.append((name, mask.shape, flaws))

    def write(self, path: str | Path) -> None:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for name, (height, width), flaws in sorted(self._entries, key=lambda entry: entry[0]):
            images.append({"id": len(images) + 1, "file_name": name, "height": height, "width": width})
            for flaw in flaws:
                annotations.append({"id": len(annotations) + 1, "image_id": len(images), **flaw})
        document = {
            "info": {"description": f"Found by flawlens {__version__}", "format_version": FORMAT_VERSION},
            "licenses": [],
            "categories": [
                {"id": number, "name": name, "supercategory": ""} for number, name in enumerate(self._classes) if number
            ],
            "images": images,
            "annotations": annotations,
        }
        Path(path).write_text(json.dumps(document), encoding="ascii")


def _regions(mask: np.ndarray) -> Iterator[Region]:
    if mask.ndim != 2:
        raise UsageError("COCO and LabelMe hold images, not volumes. Use the masks instead.")
    for number in np.unique(mask[mask > 0]):
        _, regions, stats, _ = cv2.connectedComponentsWithStats((mask == number).view(np.uint8), connectivity=8)
        for region, (x, y, width, height, _) in enumerate(stats[1:], start=1):
            yield int(number), np.array([x, y]), regions[y : y + height, x : x + width] == region


def _outlines(pixels: np.ndarray) -> list[np.ndarray]:
    """The outer outline and then those of the holes, halfway between pixel centres, with few corners."""
    from skimage.measure import find_contours

    contours = find_contours(np.pad(pixels, 1), 0.5, fully_connected="high")
    outlines = [(contour[:-1, ::-1] - 0.5).astype(np.float32) for contour in contours]
    outlines.sort(key=cv2.contourArea, reverse=True)
    return [cv2.approxPolyDP(outline, 0.01, True)[:, 0].astype(float) for outline in outlines]


def _coco_annotation(region: Region, grid: tuple[int, ...]) -> dict[str, Any]:
    number, corner, pixels = region
    outline, *holes = _outlines(pixels)
    segmentation: Any = [(outline + corner).ravel().tolist()]
    if (
        holes
        or len(outline) > MAX_POINTS
        or (paint([(Shape("", "polygon", outline), 1)], pixels.shape) != pixels).any()
    ):
        from pycocotools import mask as coco_mask

        columns, rows = np.nonzero(pixels.T)
        places = (columns + corner[0]) * grid[0] + rows + corner[1]
        breaks = np.flatnonzero(np.diff(places) > 1)
        edges = np.column_stack([places[np.r_[0, breaks + 1]], places[np.r_[breaks, -1]] + 1]).ravel()
        runs = np.diff(edges, prepend=0, append=grid[0] * grid[1]).tolist()
        text = coco_mask.frPyObjects({"size": list(grid), "counts": runs}, *grid)["counts"].decode()
        segmentation = {"size": list(grid), "counts": text}
    return {
        "category_id": number,
        "segmentation": segmentation,
        "area": int(pixels.sum()),
        "bbox": [*corner.tolist(), *pixels.shape[::-1]],
        "iscrowd": 0,
    }


def _coco_box(box: Finding) -> dict[str, Any]:
    (top, left), (height, width) = box.start, np.subtract(box.stop, box.start).tolist()
    return {"category_id": box.class_number, "area": height * width, "bbox": [left, top, width, height], "iscrowd": 0}


def _labelme_shape(label: str, kind: str, points: np.ndarray, png: str | None = None) -> dict[str, Any]:
    return {"label": label, "points": points.tolist(), "group_id": None, "shape_type": kind, "flags": {}, "mask": png}
