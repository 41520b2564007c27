"""The folder's images, and the slices of its volumes, read on demand."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from flawlens import formats
from flawlens.errors import ImageError, UsageError
from flawlens.scan import Scan

MOST_PIXELS = 2**27
SAMPLED_PIXELS = 250_000


@dataclass(frozen=True)
class Place:
    """An image, or slice `z` of a volume."""

    image: str
    z: int | None = None


class Plane:
    """Grey or RGB pixels at full depth."""

    def __init__(self, pixels: np.ndarray) -> None:
        if pixels.ndim == 3:
            pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        if pixels.dtype not in (np.uint8, np.uint16):
            pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        self.pixels, self.grid = pixels, pixels.shape[:2]
        self._levels, self._lock = [pixels], threading.Lock()

    def level(self, halvings: int) -> np.ndarray:
        with self._lock:
            while len(self._levels) <= halvings:
                last = self._levels[-1]
                even = cv2.copyMakeBorder(last, 0, last.shape[0] % 2, 0, last.shape[1] % 2, cv2.BORDER_REPLICATE)
                self._levels.append(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            return self._levels[halvings]

    @cached_property
    def sample(self) -> np.ndarray:
        step = math.ceil(math.sqrt(math.prod(self.grid) / SAMPLED_PIXELS))
        return self.pixels[::step, ::step].astype(np.float32)

    @property
    def extent(self) -> list[float]:
        """The darkest and the brightest value."""
        return [0, 255] if self.pixels.dtype == np.uint8 else [float(self.pixels.min()), float(self.pixels.max())]

    @property
    def window(self) -> list[float]:
        """What is shown as black and as white to begin with."""
        return self.extent if self.pixels.dtype == np.uint8 else np.percentile(self.sample, [0.1, 99.9]).tolist()


class Images:
    """Only `names` can be read, so no request reaches another file."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.root, self.names, self.known = root, list(names), set(names)
        self._scans, self._planes = lru_cache(3)(self.read), lru_cache(3)(self._read_plane)
        self._lock = threading.RLock()  # Tiles are asked for several at once, and must not each decode the file.

    def read(self, name: str) -> Scan:
        """Past the cache, for a glance at an image that is not being worked on."""
        if name not in self.known:
            raise UsageError(f"{self.root} has no image {name}. Restart the studio if it was added just now.")
        scan = formats.read(self.root / name)
        if math.prod(scan.grid[-2:]) > MOST_PIXELS:
            raise ImageError(f"{scan.name} has over {MOST_PIXELS:,} pixels, the studio's limit. Label a part of it.")
        return scan

    def scan(self, name: str) -> Scan:
        with self._lock:
            return self._scans(name)

    def plane(self, place: Place) -> Plane:
        with self._lock:
            return self._planes(place)

    def grid(self, place: Place) -> tuple[int, ...]:
        grid = self.scan(place.image).grid
        if place.z not in (range(grid[0]) if len(grid) == 3 else [None]):
            raise UsageError(f"{place.image} has no slice {place.z}. Reload the page.")
        return grid[-2:]

    def _read_plane(self, place: Place) -> Plane:
        self.grid(place)
        return Plane(np.asarray(self.scan(place.image).pixels[... if place.z is None else place.z]))
