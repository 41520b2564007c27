"""Label Studio's JSON export: a list of tasks, with positions in percent of the image."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from flawlens.formats.guards import MAX_PIXELS
from flawlens.formats.labels.annotation import Annotation, LabelFile, Shape, box, ellipse, shape, stated_grid, turned

_SHAPES = ("rectangle", "polygon", "ellipse", "keypoint", "brush")
_WITHOUT_A_PLACE = ("labels", "choices", "textarea", "rating", "number", "datetime", "taxonomy", "relation")


def read(path: Path, document: Any) -> LabelFile | None:
    """A task that was submitted without a result is sound; one that was skipped or never opened is not labelled."""
    tasks = document if isinstance(document, list) else [document]
    if not tasks or not isinstance(tasks[0], dict):
        return None
    if {"annotation_id", "annotator"} <= tasks[0].keys():
        raise ValueError("it is a JSON-MIN export, and the full JSON export is needed")
    if not {"data", "annotations"} <= tasks[0].keys():
        return None
    annotations, repeated = [], 0
    for task in tasks:
        submitted = [entry for entry in task["annotations"] if not entry.get("was_cancelled")]
        if submitted:
            final = max(reversed(submitted), key=lambda e: (bool(e.get("ground_truth")), e.get("updated_at") or ""))
            annotations.append(_annotation(task["data"], final["result"]))
            repeated += len(submitted) > 1
    remark = f"{path} labels {repeated} of its images more than once. The ground truth, or else the latest, is used."
    return LabelFile(annotations, remarks=(remark,) if repeated else ())


def _annotation(data: dict[str, Any], results: list[dict[str, Any]]) -> Annotation:
    address = data.get("image") or next((value for value in data.values() if "." in str(value)), "")
    image = unquote(address.strip().rpartition("?d=")[2].partition("?")[0])
    # With a separate <Labels> tag, the class comes as a result of its own under the shape's id.
    labels = {result.get("id"): result["value"]["labels"] for result in results if result["type"] == "labels"}
    shapes, grid = [], None
    for result in results:
        if (kind := result["type"].removesuffix("labels")) in _SHAPES:
            grid = stated_grid(result["original_height"], result["original_width"])
            if grid is None:
                raise ValueError("a shape states no image size")
            names = result["value"].get(f"{kind}labels") or labels.get(result.get("id")) or ["flaw"]
            shapes.append(_shape(kind, names[0] if isinstance(names, list) else names, result["value"], grid))
        elif result["type"] not in _WITHOUT_A_PLACE:  # Passing over a flaw would make its image sound.
            raise ValueError(f"results of the type {result['type']!r} cannot be read; export the masks as PNG")
    tags = tuple(name for result in results if result["type"] == "choices" for name in result["value"]["choices"])
    # An upload gets eight hexadecimal digits in front of its name.
    return Annotation(image, shapes, grid, tags=tags, alias=re.sub(r"(^|/)[0-9a-f]{8}-(?=[^/]*$)", r"\1", image))


def _shape(kind: str, label: str, value: dict[str, Any], grid: tuple[int, int]) -> Shape:
    def pixels(*pair: str) -> np.ndarray:
        return np.array([value[name] for name in pair], dtype=float) * grid[::-1] / 100

    if kind == "brush":
        return _brush(label, value["rle"], grid)
    if kind == "polygon":
        return shape(label, "polygon", np.array(value["points"], dtype=float) * grid[::-1] / 100)
    anchor = pixels("x", "y")
    if kind == "keypoint":
        return shape(label, "points", anchor)
    if kind == "ellipse":
        level = ellipse(label, anchor, pixels("radiusX", "radiusY"))
    else:
        level = box(label, *anchor, *(anchor + pixels("width", "height")))
    return turned(level, float(value.get("rotation") or 0), anchor)


def _brush(label: str, packed: list[int], grid: tuple[int, int]) -> Shape:
    painted = _unpack_alpha(bytes(packed), grid) > 127
    rows, columns = np.flatnonzero(painted.any(axis=1)), np.flatnonzero(painted.any(axis=0))
    if not rows.size:
        return shape(label, "polygon", [0, 0])
    crop = painted[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
    return shape(label, "bitmap", [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1], lambda: crop)


def _unpack_alpha(packed: bytes, grid: tuple[int, int]) -> np.ndarray:
    """A brush stroke is an RGBA picture in a bit stream: its length, the widths of five fields, and then runs."""
    position = 0

    def take(bits: int) -> int:
        nonlocal position
        first, position = position // 8, position + bits
        if position > 8 * len(packed):
            raise ValueError("a brush mask is cut short")
        return int.from_bytes(packed[first : -(-position // 8)]) >> (-position % 8) & (1 << bits) - 1

    length, word_bits, run_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if length != 4 * grid[0] * grid[1] or length > 4 * MAX_PIXELS or word_bits > 8:
        raise ValueError(f"a brush mask does not have {grid[1]}×{grid[0]} pixels")
    alpha, done = np.zeros(length // 4, np.uint8), 0
    while done < length:
        repeats, stop = take(1), done + 1 + take(run_bits[take(2)])
        if repeats:
            alpha[done // 4 : stop // 4] = take(word_bits)
        else:
            words = [take(word_bits) for _ in range(done, stop)]
            alpha[done // 4 : stop // 4] = words[(3 - done) % 4 :: 4]
        done = stop
    return alpha.reshape(grid)
