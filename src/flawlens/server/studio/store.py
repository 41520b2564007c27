"""Reads and saves the label of each image, with undo. The folder's own labels are only ever read."""

import hashlib
import io
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from fastapi import HTTPException
from PIL import Image, PngImagePlugin

from flawlens.datasets.dataset import UNLABELLED, Sample
from flawlens.datasets.studio_files import GUESSED_KEY, STATE_KEY, Marks, read_plane, texts_of
from flawlens.errors import UsageError
from flawlens.formats.masks import palette
from flawlens.outputs import write_atomically
from flawlens.server.studio.images import Images, Place
from flawlens.server.studio.project import Folder

UNDO_STEPS = 100
State = Literal["none", "partial", "complete", "sound", "own"]


class LabelStore:
    """Every change names the revision that it was made on, and is refused if the label has changed since."""

    def __init__(self, folder: Folder, images: Images) -> None:
        self._folder, self._images, self._lock = folder, images, threading.RLock()
        self._planes, self._own_mask = lru_cache(4)(self._read_plane), lru_cache(2)(Sample.read_mask)
        self._just_saved: dict[tuple[Place, str], np.ndarray] = {}
        # What the label's file held before each step; None where there was no file.
        self._steps: dict[tuple[Path, str], deque[bytes | None]] = defaultdict(lambda: deque(maxlen=UNDO_STEPS))

    def revision(self, place: Place) -> str:
        """The path is part of it, since a tab may outlive its studio and find another folder's on the port."""
        return hashlib.sha256(bytes(self._path(place)) + (self._stored(place) or b"")).hexdigest()[:16]

    def is_guessed(self, place: Place) -> bool:
        return self._folder.files.is_guessed(self._folder.kind, place.image, place.z)

    def plane(self, place: Place) -> np.ndarray:
        with self._lock:
            return self._planes(place, self.revision(place))

    def marks(self, place: Place) -> Marks:
        self._images.grid(place)
        return self._folder.labels.marks(place.image)

    def can(self, direction: str, place: Place) -> bool:
        return bool(self._steps.get((self._path(place), direction)))

    def state(self, name: str) -> State:
        """Quick enough to ask of every image. "own" is a label that came with the folder."""
        labels, path = self._folder.labels, self._path(Place(name))
        if not labels.files.has_label(self._folder.kind, name):
            return "own" if name in labels.inherited else "none"
        if self._folder.kind != "masks":
            return state_of(labels.marks(name))
        return texts_of(path).get(STATE_KEY, "partial")  # A volume has no such file, but one per slice.

    def painted(self) -> list[Place]:
        """Where there are masks: the studio's from the latest back, then the folder's own."""
        with self._lock:
            masks = sorted(self._folder.files.masks().items(), key=lambda mask: -mask[1].stat().st_mtime_ns)
        latest = [Place(name, z) for (name, z), _ in masks if name in self._images.known]
        return list(dict.fromkeys([*latest, *map(Place, self._folder.labels.inherited)]))

    def paint(
        self,
        place: Place,
        revision: str,
        change: Callable[[np.ndarray], np.ndarray],
        *,
        guesses: bool = False,
        confirms: bool = False,
    ) -> None:
        """A change that `guesses` the unlabelled pixels leaves the label unchecked, until one `confirms` it."""
        with self._lock:
            self.require(place, revision, "masks")
            before, was_guessed = self.plane(place), self.is_guessed(place)
            plane = change(before.copy())
            is_guessed = not confirms and (was_guessed or (guesses and before.max() == UNLABELLED))
            self._require_classes(int((plane + np.uint8(1)).max()) - 1)
            if is_guessed != was_guessed or not np.array_equal(plane, before):
                is_void = plane.min() == UNLABELLED and place.image not in self._folder.labels.inherited
                self._save(place, None if is_void else _encoded(plane, is_guessed))
                self._just_saved = {(place, self.revision(place)): plane}  # A large one is slow to read back.

    def mark(self, place: Place, revision: str, kind: str, marks: Marks) -> None:
        with self._lock:
            self.require(place, revision, kind)
            if place.z is not None:
                raise UsageError(f"{place.image} is a volume, which can only be labelled by pixels.")
            self._require_classes(max([marks.image_class or 0, *(box.class_number for box in marks.boxes or ())]))
            is_void = marks == Marks() and place.image not in self._folder.labels.inherited
            self._save(place, None if is_void else marks.model_dump_json(exclude_none=True).encode())

    def step(self, place: Place, revision: str, direction: Literal["undo", "redo"]) -> None:
        with self._lock:
            self.require(place, revision, self._folder.kind)
            path, present = self._path(place), self._stored(place)
            if steps := self._steps[path, direction]:
                _write(path, steps[-1])
                steps.pop()
                self._steps[path, "redo" if direction == "undo" else "undo"].append(present)

    def require(self, place: Place, revision: str, kind: str) -> None:
        self._images.grid(place)
        if revision != self.revision(place):
            raise HTTPException(409, "This label was changed in another tab, so your last step was not saved.")
        if kind != self._folder.kind:
            raise UsageError(f"This needs {kind} as labels, and the folder is set to {self._folder.kind}. Switch it.")

    def _save(self, place: Place, content: bytes | None) -> None:
        path, before = self._path(place), self._stored(place)
        _write(path, content)
        self._steps[path, "undo"].append(before)
        self._steps[path, "redo"].clear()

    def _require_classes(self, highest: int) -> None:
        if highest >= len(self._folder.labels.classes):
            raise UsageError(f"There is no class {highest}. Reload the page.")

    def _path(self, place: Place) -> Path:
        return self._folder.files.label(self._folder.kind, place.image, place.z)

    def _stored(self, place: Place) -> bytes | None:
        return path.read_bytes() if (path := self._path(place)).exists() else None

    def _read_plane(self, place: Place, revision: str) -> np.ndarray:
        if (place, revision) in self._just_saved:
            return self._just_saved[place, revision]
        grid, labels = self._images.grid(place), self._folder.labels
        if labels.project.kind == "masks" and (path := self._path(place)).exists():
            return read_plane(path, grid)
        if labels.project.kind == "masks" and (own := labels.inherited.get(place.image)):
            return labels.own_plane(self._own_mask(own), slice(None) if place.z is None else place.z)
        return np.full(grid, UNLABELLED, np.uint8)


def state_of(label: np.ndarray | Marks) -> State:
    if isinstance(label, Marks):
        return "none" if label == Marks() else "sound" if label.boxes == () else "complete"
    if label.max() == UNLABELLED:
        return "none" if label.min() == UNLABELLED else "partial"
    return "complete" if label.any() else "sound"


def _encoded(plane: np.ndarray, is_guessed: bool) -> bytes:
    picture, text, file = Image.fromarray(plane), PngImagePlugin.PngInfo(), io.BytesIO()
    picture.putpalette(palette(256).tobytes())
    text.add_text(STATE_KEY, state_of(plane))
    if is_guessed:
        text.add_text(GUESSED_KEY, "yes")
    picture.save(file, "PNG", pnginfo=text, transparency=UNLABELLED, compress_level=1)
    return file.getvalue()


def _write(path: Path, content: bytes | None) -> None:
    try:
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
    except OSError as error:
        raise UsageError(f"{path} cannot be saved ({error.strerror}). Free some space, and try again.") from error
