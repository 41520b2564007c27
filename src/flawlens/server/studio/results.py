"""A results folder under review: its entries in the record, and its maps at any threshold."""

import hashlib
import json
import threading
from functools import lru_cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from flawlens import formats
from flawlens.datasets.dataset import UNLABELLED
from flawlens.errors import UsageError
from flawlens.formats.masks import read_painting
from flawlens.inference.decoding import classify
from flawlens.report.ledger import Ledger
from flawlens.report.records import RESULTS_FILE, Record
from flawlens.server.studio.images import Place


class Results:
    """Opening them enters them in the record, once. `numbers` are those entries, by image."""

    def __init__(self, folder: Path, ledger: Ledger) -> None:
        self.folder, self._ledger, self._lock = folder, ledger, threading.Lock()
        self._masks, self._maps = lru_cache(3)(self._read_mask), lru_cache(1)(self._read_maps)
        content = (folder / RESULTS_FILE).read_bytes()
        self.about, self.key = json.loads(content), hashlib.sha256(content).hexdigest()[:16]
        records = self.about.pop("images")
        with ledger.transaction():
            if (numbers := ledger.mark(f"results {self.key}")) is None:
                numbers = [ledger.add(self.about, record) for record in records]
                ledger.set_mark(f"results {self.key}", numbers)
        self.numbers = {Path(record["image"]).as_posix(): n for record, n in zip(records, numbers, strict=True)}

    def entries(self) -> dict[str, Record]:
        entries = islice(self._ledger.entries(after=min(self.numbers.values()) - 1), len(self.numbers))
        return dict(zip(self.numbers, entries, strict=True))

    def number(self, image: str) -> int:
        if image not in self.numbers:
            raise UsageError(f"{image} was not in the folder when it was inspected. Inspect again.")
        return self.numbers[image]

    def findings(self, image: str) -> list[Record]:
        """Each with the latest `review` of it, or None."""
        number = self.number(image)
        reviews = {review["finding"]: review["verdict"] for review in self._ledger.reviews(number)}
        return [row | {"review": reviews.get(index)} for index, row in enumerate(self._ledger.findings(number))]

    def mask(self, place: Place, threshold: float | None = None) -> np.ndarray:
        """As it was inspected, or as another `threshold` would make it before specks are dropped."""
        with self._lock:
            return self._masks(place, threshold)

    def judged(self, place: Place) -> np.ndarray:
        """The findings that were confirmed, as their class, and the false calls, as background. Nothing else."""
        mask = self.mask(place)
        judged = np.full_like(mask, UNLABELLED)
        for row in self.findings(place.image):
            if row["review"] and (place.z is None or row["z_min"] <= place.z < row["z_max"]):
                box = np.s_[row["y_min"] : row["y_max"], row["x_min"] : row["x_max"]]
                number = self.about["classes"].index(row["class"])
                judged[box][_spanning(mask[box] == number)] = number if row["review"] == "flaw" else 0
        return judged

    def _read_mask(self, place: Place, threshold: float | None) -> np.ndarray:
        if threshold is None:
            return _read_map(self.folder / "masks" / self._map_name(place), place.z)
        maps = self._maps(place)
        return classify(maps, [threshold] * len(maps))

    def _read_maps(self, place: Place) -> np.ndarray:
        flaws = range(1, len(self.about["classes"]))
        folders = [self.folder / "probabilities" / (str(number) if flaws[1:] else "") for number in flaws]
        return np.stack([_read_map(folder / self._map_name(place), place.z) for folder in folders])

    def _map_name(self, place: Place) -> str:
        if not (mask := self._ledger.entry(self.number(place.image)).get("mask")):
            raise UsageError(f"The results hold no mask of {place.image}.")
        return mask.removeprefix("masks/")


def _read_map(path: Path, z: int | None) -> np.ndarray:
    return read_painting(path).values if z is None else np.asarray(formats.read(path, stack=True).pixels[z])


def _spanning(marked: np.ndarray) -> np.ndarray:
    """Of the regions in a finding's box, the finding itself: the one with the largest box."""
    count, regions, sizes, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8))
    return regions == 1 + sizes[1:, 2:4].prod(1).argmax() if count > 1 else marked
