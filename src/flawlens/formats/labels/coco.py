"""COCO: one JSON file for many images, with boxes, polygons and run-length masks."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.formats.labels.annotation import (
    Annotation,
    LabelFile,
    Shape,
    box,
    checked_runs,
    class_name,
    from_runs,
    shape,
    stated_grid,
)


def read(path: Path, document: Any) -> LabelFile | None:
    """An image that is listed without annotations is sound."""
    if not isinstance(document, dict) or "annotations" not in document or not {"images", "image"} & document.keys():
        return None
    # Segment Anything writes a file per image, without categories.
    images = document["images"] if "images" in document else [document["image"] | {"id": None}]
    annotations = {
        str(image["id"]): Annotation(
            image["file_name"].strip(), [], stated_grid(image.get("height"), image.get("width"))
        )
        for image in images
    }
    if len(annotations) < len(images):
        raise ValueError("two images have the same id")
    categories = sorted(document.get("categories", []), key=lambda category: int(category["id"]))
    names = {str(category["id"]): class_name(category["name"]) for category in categories}
    used = set()
    for entry in document["annotations"]:
        image, category = str(entry["image_id"] if "images" in document else None), str(entry.get("category_id"))
        if image not in annotations or (names and category not in names):
            raise ValueError(f"annotation {entry.get('id')} names an image or a category that is not listed")
        label = names.get(category) or ("flaw" if category == "None" else f"class {category}")
        annotations[image].shapes.extend(_shapes(label, entry, annotations[image].grid))
        used.add(label)
    # Roboflow lists the project's name as a category, above the real ones.
    headings = {
        category.get("supercategory") for category in categories if category.get("supercategory") != category["name"]
    }
    return LabelFile(list(annotations.values()), tuple(n for n in names.values() if n in used or n not in headings))


def _shapes(label: str, entry: dict[str, Any], grid: tuple[int, int] | None) -> list[Shape]:
    outline = entry.get("segmentation")
    if isinstance(outline, dict):
        if grid and stated_grid(*outline["size"]) != grid:
            raise ValueError(f"the mask of annotation {entry.get('id')} does not have the size of its image")
        return [_run_length_mask(label, outline)]
    parts = outline if not outline or isinstance(outline[0], list) else [outline]
    if polygons := [shape(label, "polygon", part) for part in parts or () if part]:
        return polygons
    x, y, width, height = map(float, entry["bbox"])
    return [box(label, x, y, x + width, y + height)]


def _run_length_mask(label: str, outline: dict[str, Any]) -> Shape:
    """Runs go down the columns. Only the rectangle that holds something is ever decoded."""
    height, width = map(int, outline["size"])
    counts = outline["counts"]
    runs = checked_runs(_unpack(counts) if isinstance(counts, str) else counts, height, width)
    stops = np.cumsum(runs)[1::2][runs[1::2] > 0]
    starts = stops - runs[1::2][runs[1::2] > 0]
    if not stops.size:
        return shape(label, "polygon", [0, 0])
    left, right = starts[0] // height, (stops[-1] - 1) // height + 1
    wraps = (starts // height != (stops - 1) // height).any()
    top, bottom = (0, height) if wraps else ((starts % height).min(), ((stops - 1) % height).max() + 1)
    cropped_starts = starts // height * (bottom - top) + starts % height - top
    edges = np.column_stack([cropped_starts, cropped_starts + stops - starts]).ravel()
    runs = np.diff(edges, prepend=left * (bottom - top), append=right * (bottom - top))
    return shape(
        label, "bitmap", [left, top, right, bottom], partial(from_runs, runs, (bottom - top, right - left), "F")
    )


def _unpack(text: str) -> list[int]:
    """Run lengths from their text form. pycocotools gives only the mask, which has the size of the whole image."""
    runs: list[int] = []
    value = shift = 0
    for code in text.encode("ascii"):
        group = code - 48
        if not 0 <= group < 64 or shift > 35:
            raise ValueError("the text of a run-length mask is damaged")
        value, shift = value | (group & 31) << shift, shift + 5
        if group < 32:
            value -= (group & 16) << (shift - 4)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
