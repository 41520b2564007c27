"""A data set's images and masks, read once and ready for cropping."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flawlens.console import progress_bar
from flawlens.datasets import Dataset, Sample
from flawlens.datasets.splits import Labelled
from flawlens.errors import ImageError, UsageError
from flawlens.scan import Scan, pixel_hash

BYTES_IN_MEMORY = 800_000_000


@dataclass(frozen=True, eq=False)
class Example(Labelled):
    """`scan` and the labels have the data bar cut off. `hash` is that of the whole picture."""

    name: str
    scan: Scan
    hash: str


def read_examples(dataset: Dataset, scratch: Path) -> list[Example]:
    """What does not fit `BYTES_IN_MEMORY` is kept in `scratch` and mapped from there."""
    held = 0

    def keep(array: np.ndarray) -> np.ndarray:
        nonlocal held
        held += array.nbytes
        if held <= BYTES_IN_MEMORY:
            return array
        path = scratch / f"{uuid.uuid4().hex}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    examples = []
    with progress_bar() as bar:
        for sample in bar.track(dataset.samples, description="Reading"):
            scan = _read_image(sample)
            mask, valid = sample.read_mask()
            rows = slice(0, scan.grid[0] - scan.databar_rows)
            specimen = replace(scan, pixels=keep(np.asarray(scan)[rows]), databar_rows=0)
            valid = None if valid is None or valid.all() else keep(valid[rows])
            examples.append(Example(sample.group, keep(mask[rows]), valid, sample.name, specimen, pixel_hash(scan)))
    return examples


def _read_image(sample: Sample) -> Scan:
    try:
        scan = sample.read()
    except ImageError as error:
        raise UsageError(str(error)) from error
    if len(scan.grid) != 2:
        raise UsageError(f"{scan.name} is a volume, and training takes 2D images. Save its labelled slices as images.")
    pixels = np.asarray(scan)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise UsageError(f"{scan.name} has pixels that are not finite numbers. Fill them in, or leave the image out.")
    return replace(scan, pixels=pixels)
