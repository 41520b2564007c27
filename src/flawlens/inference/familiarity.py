"""Signs that a scan is not of the kind a model was trained on."""

from collections.abc import Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from flawlens.findings import Finding
from flawlens.inference.card import ModelCard
from flawlens.inference.signature import signature
from flawlens.scan import Scan

SPACING_TOLERANCE = 2.0
LEAST_LAYER_COVER = 0.5
USUAL = 0.7
"""Of new images of the kind trained on, about one in twenty at most has a higher `unfamiliarity`."""

_just_judged: WeakKeyDictionary[Scan, dict[str, float]] = WeakKeyDictionary()
"""Spares `unfamiliarity` a second signature. Doubts never come from here, since a scan's buffer may be refilled."""


def unfamiliarity(card: ModelCard, scan: Scan) -> float | None:
    """How far the image's surface is from those trained on, where above 1 is doubted. None if that cannot be said."""
    traits = card.likeness and (_just_judged.pop(scan, None) or signature(scan))
    return card.likeness.distance(traits) if card.likeness and traits else None


def doubts_about(
    card: ModelCard, findings: Sequence[Finding], *, scan: Scan, grid: tuple[int, ...], exposure: Sequence[str]
) -> Iterator[str]:
    """All of them, starting with the doubts that standardising the scan raised about its `exposure`."""
    yield from exposure
    if card.likeness and (traits := signature(scan)):
        _just_judged[scan] = traits
        # One fault upsets several traits, and the first doubt names it best: a blank frame is not rough.
        yield from islice(card.likeness.doubts(traits), 0 if exposure else 1)
    elif card.likeness and len(scan.grid) == 2:
        yield "the image is too small to be compared with the training images"
    if (spacing := scan.spacing and scan.spacing[-card.geometry.axes :]) and card.spacing_range_mm:
        finest, coarsest = card.spacing_range_mm
        if min(spacing) < finest / SPACING_TOLERANCE:
            yield "the pixels are far smaller than in any training image"
        if max(spacing) > coarsest * SPACING_TOLERANCE:
            yield "the pixels are far larger than in any training image"
    for number, axis in card.layer_axes.items():
        cover = _cover([finding for finding in findings if finding.class_number == number], grid)
        if cover[axis] < max(LEAST_LAYER_COVER, cover[1 - axis] - 0.05):
            direction = ("top to bottom", "left to right")[axis]
            yield f"{card.classes[number]} ran from {direction} in training and does not here: is the image turned?"


def _cover(findings: Sequence[Finding], grid: tuple[int, ...]) -> list[float]:
    """Per axis, the share of its length that some finding spans."""
    spanned = [np.zeros(length, bool) for length in grid]
    for finding in findings:
        for along, start, stop in zip(spanned, finding.start, finding.stop, strict=True):
            along[start:stop] = True
    return [float(along.mean()) for along in spanned]
