"""What the audit keeps of each image, so that no image has to stay in memory."""

from dataclasses import dataclass

import numpy as np

from flawlens.datasets.dataset import Sample, boxes_around
from flawlens.datasets.duplicates import Signature, signature, specimen_plane
from flawlens.scan import Scan, pixel_hash
from flawlens.units import Spacing


@dataclass(frozen=True, eq=False)
class Examined:
    """One readable image.

    `flaws` has a row (class number, top, left, bottom, right) for each box, or each connected region of a mask.
    `class_pixels` counts the labelled pixels of a mask by class number.
    """

    sample: Sample
    split: str | None
    grid: tuple[int, ...]
    pixel_type: str
    spacing: Spacing | None
    is_blank: bool
    is_finite: bool
    digest: str
    signature: Signature
    flaws: np.ndarray
    class_pixels: dict[int, int]

    @property
    def name(self) -> str:
        return self.sample.name

    @property
    def is_labelled(self) -> bool:
        return bool(self.class_pixels) or self.sample.boxes is not None or self.sample.image_class is not None

    @property
    def classes(self) -> set[int]:
        """The numbers of the classes that it shows, without the background."""
        return {*map(int, self.flaws[:, 0]), self.sample.image_class or 0} - {0}

    @property
    def is_sound(self) -> bool:
        return self.is_labelled and not self.classes


def examine(sample: Sample, split: str | None) -> Examined:
    scan = sample.read()
    plane = specimen_plane(scan)
    boxes, class_pixels = sample.boxes, {}
    if sample.mask_reader:
        mask, valid = sample.read_mask()
        boxes = boxes_around(mask) if boxes is None else boxes
        labelled = mask if valid is None else mask[valid]
        counts = {number: int(np.count_nonzero(labelled == number)) for number in {0, *(b.class_number for b in boxes)}}
        class_pixels = {number: count for number, count in counts.items() if count}
    flaws = [(box.class_number, *box.start[-2:], *box.stop[-2:]) for box in boxes or ()]
    darkest, brightest = plane.min(), plane.max()
    return Examined(
        sample,
        split,
        scan.grid,
        pixel_type=f"{scan.dtype.name} " + {1: "grey", 3: "colour"}.get(scan.channels, f"in {scan.channels} channels"),
        spacing=scan.spacing,
        is_blank=bool(darkest == brightest),
        is_finite=bool(np.isfinite([darkest, brightest]).all()),
        digest=pixel_hash(Scan(plane)),
        signature=signature(plane),
        flaws=np.array(flaws, float).reshape(-1, 5),
        class_pixels=class_pixels,
    )


def flaw_sides(flaws: np.ndarray) -> np.ndarray:
    """Height and width of each flaw's box, in pixels."""
    return flaws[:, 3:5] - flaws[:, 1:3]
