"""A data set's images and masks, read once and ready for cropping."""

import math
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from flawlens.console import progress_bar
from flawlens.datasets import Box, Dataset, Sample
from flawlens.datasets.duplicates import specimen_plane
from flawlens.datasets.splits import Labelled, Piece
from flawlens.errors import ImageError, UsageError
from flawlens.inference.normalisation import Standardiser
from flawlens.scan import Scan, pixel_hash

BYTES_IN_MEMORY = 800_000_000


@dataclass(frozen=True, eq=False)
class Example(Labelled):
    """`scan` and the labels have the data bar cut off. `hash` is that of the whole picture.

    For detection, `boxes` has rows of (y_min, x_min, y_max, x_max, class number), and `mask` shows where they are.
    An example with an `origin` is that piece of a labelled image with simulated flaws added.
    `standardise` is given where the grey levels are known from a larger scan.
    With a class for the whole image, that is `image_class`, and `mask` is blank.
    """

    name: str
    scan: Scan
    hash: str
    boxes: np.ndarray = field(default_factory=lambda: box_rows(()))
    origin: Piece | None = None
    standardise: Standardiser | None = None
    image_class: int | None = None


def box_rows(boxes: Iterable[Box]) -> np.ndarray:
    return np.array([(*box.start, *box.stop, box.class_number) for box in boxes], np.float32).reshape(-1, 5)


def read_examples(dataset: Dataset, scratch: Path, *, with_boxes: bool) -> list[Example]:
    """What does not fit `BYTES_IN_MEMORY` is kept in `scratch` and mapped from there; a volume stays in its file."""
    held = 0

    def keep(array: np.ndarray) -> np.ndarray:
        nonlocal held
        held += array.nbytes
        if held <= BYTES_IN_MEMORY or isinstance(array, np.memmap):
            return array
        path = scratch / f"{uuid.uuid4().hex}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    examples = []
    with progress_bar() as bar:
        for sample in bar.track(dataset.samples, description="Reading"):
            scan = _read_scan(sample, BYTES_IN_MEMORY - held)
            if len(scan.grid) == 3:
                examples.append(_volume(sample, scan, dataset.kind == "masks", keep))
                continue
            boxes = box_rows(sample.read_boxes() if with_boxes and dataset.kind != "none" else ())
            mask, valid = sample.read_mask() if dataset.kind == "masks" else (_filled(boxes, scan.grid), None)
            rows = slice(0, scan.grid[0] - scan.databar_rows)
            specimen = replace(scan, pixels=keep(np.asarray(scan)[rows]), databar_rows=0)
            mask = np.broadcast_to(np.uint8(0), specimen.grid) if dataset.kind == "classes" else keep(mask[rows])
            valid = None if valid is None or valid.all() else keep(valid[rows])
            example = Example(sample.group, mask, valid, sample.name, specimen, pixel_hash(scan), boxes)
            examples.append(replace(example, image_class=sample.image_class))
    return examples


def _volume(sample: Sample, scan: Scan, labelled: bool, keep: Callable[[np.ndarray], np.ndarray]) -> Example:
    mask, valid = sample.read_mask() if labelled else (np.broadcast_to(np.uint8(0), scan.grid), None)
    if labelled:
        mask, valid = keep(mask), None if valid is None else keep(valid)
    if isinstance(scan.pixels, np.ndarray):
        scan = replace(scan, pixels=keep(scan.pixels))
    # A scan that only lends small pieces as backgrounds is not read through for its hash.
    known = scan if labelled or isinstance(scan.pixels, np.ndarray) else replace(scan, pixels=specimen_plane(scan))
    return Example(sample.group, mask, valid, sample.name, scan, pixel_hash(known))


def _filled(boxes: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(grid, np.uint8)
    largest_first = np.argsort((boxes[:, :2] - boxes[:, 2:4]).sum(1))
    for top, left, bottom, right, number in boxes[largest_first].clip(0).round().astype(int):
        mask[top:bottom, left:right] = number
    return mask


def _read_scan(sample: Sample, room: int) -> Scan:
    try:
        scan = sample.read()
    except ImageError as error:
        raise UsageError(str(error)) from error
    if len(scan.grid) == 3 and math.prod(scan.shape) * scan.dtype.itemsize > room:
        return scan
    pixels = np.asarray(scan)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise UsageError(f"{scan.name} has pixels that are not finite numbers. Fill them in, or leave the image out.")
    return replace(scan, pixels=pixels)
