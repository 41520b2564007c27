"""The misses and false calls of a whole evaluation, side by side."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from flawlens.evaluation.comparison import Fault
from flawlens.report.pictures import data_uri, scaled, shrink, viewable
from flawlens.scan import Scan

Tile = dict[str, Any]
KINDS = ("missed", "false")
MOST_TILES = 24
"""Of each kind."""
SIDES = (64, 320)


def tiles(scan: Scan, faults: Sequence[Fault], image_count: int) -> list[Tile]:
    """The gravest of one image: its largest misses and its most confident false calls."""
    most = max(3, MOST_TILES // image_count)
    return [
        _tile(scan, fault)
        for kind in KINDS
        for fault in heapq.nlargest(most, (fault for fault in faults if fault.kind == kind), key=_gravity)
    ]


class Gallery:
    def __init__(self) -> None:
        self.kept: dict[str, list[Tile]] = {kind: [] for kind in KINDS}

    def add(self, image: str, part: str | None, offered: Sequence[Tile]) -> None:
        """Every part's first tiles go before any part's later ones, so that one flaw's many views do not fill it."""
        for tile in offered:
            kept, source = self.kept[tile["kind"]], (tile["kind"], part or image)
            kept.append(tile | {"image": image, "source": source})
            kept.sort(key=lambda each: -each["gravity"])
            if len(kept) > MOST_TILES:
                shares = Counter(each["source"] for each in kept)
                kept.remove(max(reversed(kept), key=lambda each: shares[each["source"]]))


def _gravity(fault: Fault) -> float:
    axes = len(fault.box) // 2
    return float(np.subtract(fault.box[axes:], fault.box[:axes]).max()) if fault.kind == "missed" else fault.score or 0


def _tile(scan: Scan, fault: Fault) -> Tile:
    """In a volume, the slice through the middle of the fault's box."""
    start, stop = np.reshape(fault.box, (2, -1))
    middle = (start + stop) // 2
    side = max(SIDES[0], 2 * int((stop - start)[-2:].max()))
    corner = np.maximum(0, np.minimum(middle[-2:] - side // 2, np.subtract(scan.grid[-2:], side)))
    crop = np.asarray(scan.pixels[*middle[:-2].tolist(), *(slice(at, at + side) for at in corner.tolist())])
    # As floats, even 8-bit pixels are stretched, which shows a flaw that is a few grey levels deep.
    picture = viewable(crop.astype(np.float32))
    return {
        "kind": fault.kind,
        "class_number": fault.class_number,
        "score": fault.score,
        "gravity": _gravity(fault),
        "place": ", ".join(f"{axis} {at}" for axis, at in zip("xyz", middle[::-1].tolist(), strict=False)),
        "picture": data_uri(shrink(picture, scaled(picture.shape, SIDES[1] / side)), quality=88),
        "size": crop.shape[1::-1],
        "frame": [*(start[-2:] - corner)[::-1].tolist(), *(stop - start)[-2:][::-1].tolist()],
    }
