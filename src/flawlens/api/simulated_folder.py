"""The folder that `simulate` writes, the same for every kind."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from flawlens.blocks import Window
from flawlens.console import progress_bar, say
from flawlens.datasets.dataset import boxes_around
from flawlens.formats.masks import write_image, write_mask
from flawlens.formats.tables import write_table
from flawlens.outputs import new_folder
from flawlens.simulation.kinds import Simulator
from flawlens.units import Spacing
from flawlens.version import __version__

RECORD_FILE, BOXES_FILE = "simulation.json", "boxes.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Simulated:
    """One image. If it is a piece of a user's scan, `background` names that and `window` says where it lay."""

    number: int
    pixels: np.ndarray
    mask: np.ndarray
    spacing: Spacing | None
    background: str | None = None
    group: str | None = None
    window: Window = ()


def write_folder(
    output: Path,
    kind: str,
    chosen: Simulator,
    settings: BaseModel,
    images: Iterable[Simulated],
    *,
    count: int,
    seed: int,
) -> None:
    entries, groups, boxes = {}, [], {}
    with new_folder(output) as folder, progress_bar() as progress:
        (folder / "images").mkdir()
        (folder / "masks").mkdir()
        for image in progress.track(images, total=count, description="Simulating"):
            entry = entries[image.number] = _write(folder, f"{kind}-{seed}-{image.number:04d}", image)
            if image.group:
                groups.append((entry["image"], image.group))
            if chosen.task == "detect":
                boxes[image.number] = boxes_around(image.mask)
        record = {
            "format_version": FORMAT_VERSION,
            "flawlens_version": __version__,
            "simulated": True,
            "kind": kind,
            "description": chosen.description,
            "count": count,
            "seed": seed,
            "classes": chosen.classes,
            "settings": settings.model_dump(),
            "images": [entries[number] for number in sorted(entries)],
        }
        (folder / RECORD_FILE).write_text(json.dumps(record, indent=1) + "\n", "utf-8")
        (folder / "classes.txt").write_text("\n".join(chosen.classes) + "\n", "utf-8")
        if groups:
            write_table(folder / "groups.csv", ("image", "group"), sorted(groups))
        if boxes:
            (folder / BOXES_FILE).write_text(json.dumps(_as_coco(entries, boxes, chosen.classes)), "ascii")
    if sound := sum(not entry["flaw_pixels"] for entry in entries.values()):
        say(f"{sound} of {count} images hold no flaw: none was drawn, or none could show where it fell.")


def _write(folder: Path, stem: str, image: Simulated) -> dict[str, Any]:
    pixels, is_image = image.pixels, image.mask.ndim == 2
    fits_png = is_image and (pixels.dtype == np.uint8 or (pixels.dtype == np.uint16 and pixels.ndim == 2))
    name = f"images/{stem}.{'png' if fits_png else 'tif'}"
    write_image(folder / name, pixels, spacing=image.spacing, compress=False)  # Noise hardly shrinks.
    write_mask(folder / "masks" / f"{stem}.{'png' if is_image else 'tif'}", image.mask, spacing=image.spacing)
    entry: dict[str, Any] = {"image": name, "shape": image.mask.shape, "spacing_mm": image.spacing}
    if image.background:
        entry["background"] = image.background
    if image.window:
        entry["start"] = [side.start for side in image.window]
    return entry | {"flaw_pixels": int(np.count_nonzero(image.mask))}


def _as_coco(entries: dict[int, dict[str, Any]], boxes: dict[int, Any], classes: tuple[str, ...]) -> dict[str, Any]:
    annotations: list[dict[str, Any]] = []
    for number in sorted(boxes):
        for box in boxes[number]:
            (y, x), (height, width) = box.start, np.subtract(box.stop, box.start).tolist()
            place = {"bbox": [x, y, width, height], "area": width * height, "iscrowd": 0}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": box.class_number, **place}
            )
    return {
        "info": {"description": f"Simulated by flawlens {__version__}", "format_version": FORMAT_VERSION},
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes) if number],
        "images": [
            {"id": number, "file_name": entry["image"], "height": entry["shape"][0], "width": entry["shape"][1]}
            for number, entry in sorted(entries.items())
        ],
        "annotations": annotations,
    }
