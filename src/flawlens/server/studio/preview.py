"""The live preview: a head that is fitted anew after each stroke, on features that are kept."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flawlens.errors import FlawlensError
from flawlens.server.studio.images import Images, Place
from flawlens.server.studio.store import LabelStore
from flawlens.training.stroke_cells import CELL, CELLS_IN_MEMORY, Corner, cells_of, painted_cells

if TYPE_CHECKING:
    from flawlens.networks.pixel_features import Level, PixelFeatures
    from flawlens.training.stroke_head import Painted, StrokeHead

PLACES_LEARNT, CELLS_LEARNT = 12, 6
CANDIDATES, UNSURE_MARGIN = 8, 1.0


class Preview:
    """`weights` are those of the pretrained encoder, without which the features are filters only."""

    def __init__(self, images: Images, store: LabelStore, weights: Path | None) -> None:
        self._images, self._store, self._weights, self._lock = images, store, weights, threading.RLock()
        self._levels, self._head = lru_cache(CELLS_IN_MEMORY)(self._describe), lru_cache(1)(self._fit)
        self._painted = lru_cache(2 * PLACES_LEARNT)(self._sample)
        self._cells: dict[Place, dict[tuple[Corner, int], Painted]] = {}

    def head(self) -> "StrokeHead | None":
        """None until two classes are painted."""
        with self._lock:
            places = self._store.painted()[:PLACES_LEARNT]
            return self._head(frozenset((place, self._store.revision(place)) for place in places))

    def prepare(self, place: Place) -> None:
        """Have the features of a small image ready before its first stroke."""
        with self._lock:
            if len(cells := cells_of(self._images.grid(place))) == 1:
                self._levels(place, *cells)

    def predict(self, head: "StrokeHead", place: Place, corner: Corner) -> tuple[np.ndarray, np.ndarray]:
        """The classes of a cell, and their margins."""
        with self._lock:
            found, margins = head(self._levels(place, corner))
        inner = cells_of(self._images.grid(place))[corner].core_in_padded
        return found[inner], margins[inner]

    def whole(self, head: "StrokeHead", place: Place) -> np.ndarray:
        found = np.empty(self._images.grid(place), np.uint8)
        for corner, block in cells_of(self._images.grid(place)).items():
            found[block.core] = self.predict(head, place, corner)[0]
        return found

    def suggest(self, present: Place) -> Place | None:
        """Of a few images or slices without labels, the one in whose middle the preview is least sure."""
        head, candidates = self.head(), list(islice(self._unlabelled(present), CANDIDATES))

        def doubt(place: Place) -> float:
            corner = tuple(max(length // 2 - 1, 0) // CELL * CELL for length in self._images.grid(place))
            return float((self.predict(head, place, corner)[1] < UNSURE_MARGIN).mean()) if head else 0

        return max(candidates, key=doubt, default=None)

    def _unlabelled(self, present: Place) -> Iterator[Place]:
        """In an order that changes as labels are added, so that in time every image is considered."""
        painted = self._store.painted()
        rng, taken = np.random.default_rng(len(painted)), {present, *painted}
        names = [name for name in self._images.names if Place(name) not in taken]
        for index in rng.permutation(len(names)):
            try:
                grid = self._images.scan(names[index]).grid
            except FlawlensError:  # It is reported when it is opened.
                continue
            depths = rng.permutation(grid[0]).tolist() if len(grid) == 3 else [None]
            free = (place for z in depths if (place := Place(names[index], z)) not in taken)
            yield from islice(free, math.ceil(CANDIDATES / len(names)))

    @cached_property
    def _features(self) -> "PixelFeatures":
        from flawlens.networks.pixel_features import PixelFeatures  # The page need not wait for torch.

        return PixelFeatures(self._weights)

    def _describe(self, place: Place, corner: Corner) -> "list[Level]":
        plane = self._images.plane(place)
        return self._features(plane.pixels, cells_of(plane.grid)[corner].padded)

    def _sample(self, place: Place, revision: str) -> "list[Painted]":
        """From the cells with the most classes. `revision` only keys the cache."""
        from flawlens.training.stroke_head import sample_painted

        try:
            if place.z is None and len(self._images.scan(place.image).grid) == 3:
                return []  # The folder's own mask of a whole volume.
            plane = self._store.plane(place)
        except FlawlensError:
            return []
        cells, known, kept = painted_cells(plane), self._cells.get(place, {}), {}
        variety = {at: np.count_nonzero(np.bincount(plane[block.core].ravel())) for at, block in cells.items()}
        for corner in sorted(cells, key=lambda corner: -variety[corner])[:CELLS_LEARNT]:
            strokes = plane[cells[corner].padded]
            key = corner, hash(strokes.tobytes())
            kept[key] = known.get(key) or sample_painted(self._levels(place, corner), strokes)
        self._cells = {place: kept}  # While one image is painted, only the cell under the brush is sampled again.
        return list(kept.values())

    def _fit(self, versions: frozenset[tuple[Place, str]]) -> "StrokeHead | None":
        from flawlens.training.stroke_head import StrokeHead, can_learn

        painted = [each for version in sorted(versions, key=repr) for each in self._painted(*version)]
        return StrokeHead(painted) if can_learn(painted) else None
