"""LabelMe: a JSON file per image, with shapes of every kind and perhaps the image itself."""

import base64
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngImageFile

from flawlens.formats.guards import blaming
from flawlens.formats.labels.annotation import Annotation, LabelFile, Shape, box, ellipse, shape, stated_grid
from flawlens.formats.labels.documents import read_json

OWN_KEY = "flawlens"
"""LabelMe keeps keys that it does not know, so exported files carry the order of the classes under this one."""


def read(path: Path, document: Any) -> LabelFile | None:
    if not isinstance(document, dict) or "shapes" not in document:
        return None
    annotation = Annotation(
        (document.get("imagePath") or "").strip() or None,
        [_shape(entry) for entry in document["shapes"]],
        stated_grid(document.get("imageHeight"), document.get("imageWidth")),
        tags=tuple(name for name, ticked in (document.get("flags") or {}).items() if ticked),
        embedded=partial(_embedded_image, path) if document.get("imageData") else None,
    )
    return LabelFile([annotation], tuple(map(str, document.get(OWN_KEY, {}).get("classes", ()))))


def _shape(entry: dict[str, Any]) -> Shape:
    label, points = entry["label"], entry["points"]
    match entry.get("shape_type") or "polygon":
        case "polygon":
            return shape(label, "polygon", points)
        case "rectangle" | "oriented_rectangle" | "rotation":
            return box(label, *points[0], *points[1]) if len(points) == 2 else shape(label, "box", points)
        case "circle":
            centre, rim = shape(label, "points", points).points
            return ellipse(label, centre, np.linalg.norm(rim - centre))
        case "line" | "linestrip":
            return shape(label, "line", points)
        case "point" | "points":
            return shape(label, "points", points)
        case "mask":
            left, top = (int(float(value)) for value in points[0])
            png = base64.b64decode(entry["mask"])
            width, height = PngImageFile(BytesIO(png)).size
            return shape(label, "bitmap", [left, top, left + width, top + height], partial(_bitmap, png))
        case other:
            raise ValueError(f"the shape type {other} is not known")


def _bitmap(png: bytes) -> np.ndarray:
    return np.asarray(PngImageFile(BytesIO(png)).convert("L")) > 0


def _embedded_image(path: Path) -> np.ndarray:
    with blaming(f"The image inside {path}"):
        picture = Image.open(BytesIO(base64.b64decode(read_json(path)["imageData"])), formats=["PNG", "JPEG", "TIFF"])
        turned = ImageOps.exif_transpose(picture)
        return np.asarray(turned if turned.mode in ("L", "I;16", "F") else turned.convert("RGB"))
