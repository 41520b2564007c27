"""Findings as arrays, for rules that must stay quick with very many of them."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from flawlens.findings import Finding
from flawlens.scan import Pixels

LARGEST_TRACED = 32_000_000
"""A flaw whose box holds more pixels is taken to fill that box, which errs on the side of rejecting."""


class Flaws:
    """`mask` holds the shapes of the `findings`. Without it they are boxes."""

    def __init__(self, findings: Sequence[Finding], mask: Pixels | None, axes: int) -> None:
        self.findings, self._mask, self._axes = findings, mask, axes
        self._measures: dict[str, np.ndarray] = {}
        self._pixels: dict[int, np.ndarray] = {}

    @cached_property
    def classes(self) -> np.ndarray:
        return np.fromiter((finding.class_number for finding in self.findings), int)

    @cached_property
    def start(self) -> np.ndarray:
        return np.fromiter((finding.start for finding in self.findings), (float, self._axes))

    @cached_property
    def stop(self) -> np.ndarray:
        return np.fromiter((finding.stop for finding in self.findings), (float, self._axes))

    def sizes(self, kind: str, unit: str) -> np.ndarray:
        """The length, width, diameter, area or volume of each flaw. `unit` is the one they were measured in."""
        if kind == "diameter" and self._axes == 3:
            return np.cbrt(6 / np.pi * self.sizes("volume", unit))
        names = {
            "length": f"length_{unit}",
            "width": f"aperture_max_{unit}" if self._axes == 3 else f"width_max_{unit}",
            # A round flaw is as wide as its box.
            "diameter": f"length_{unit}" if self._mask is None else f"equivalent_diameter_{unit}",
            "area": "area_mm2" if unit == "mm" else "area_px",
            "volume": f"volume_{unit}3",
        }
        return self._measure(names[kind])

    def _measure(self, name: str) -> np.ndarray:
        if name not in self._measures:
            self._measures[name] = np.fromiter((finding.measures[name] for finding in self.findings), float)
        return self._measures[name]

    def pixels(self, index: int) -> np.ndarray | None:
        """The indices (n, axes) of a flaw's pixels, or None where its box stands for it."""
        finding = self.findings[index]
        window = tuple(map(slice, finding.start, finding.stop))
        if self._mask is None or math.prod(side.stop - side.start for side in window) > LARGEST_TRACED:
            return None
        if index not in self._pixels:
            from scipy import ndimage

            marked = np.asarray(self._mask[window]) == finding.class_number
            labels, count = ndimage.label(marked, np.ones((3,) * self._axes))
            if count > 1:
                # Others may reach into the box; the flaw itself is the one that spans it.
                whole = tuple(slice(0, length) for length in marked.shape)
                marked = np.isin(labels, [n for n, box in enumerate(ndimage.find_objects(labels), 1) if box == whole])
            self._pixels[index] = np.argwhere(marked) + finding.start
        return self._pixels[index]
