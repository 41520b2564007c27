"""Find the image that a mask, a label file or a table means.

A name is only ever looked up among the images of the data folder and never opened, so it cannot lead outside.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

IMAGE_FOLDER = re.compile(r"(?:(.+)[_ -])?(?:images?|imgs?|jpegimages|photos?|pictures?)")
LABEL_FOLDER = re.compile(
    r"(?:(.+)[_ -])?(?:masks?|labels?|annotations?|anns?|ground[_ -]?truths?|gts?|segs?|segmentations?(?:class)?)"
)
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "validation"
)


def fold(name: str) -> str:
    """One spelling for names that Windows or macOS treat as the same."""
    return unicodedata.normalize("NFC", name).casefold()


def as_path(reference: str) -> PurePosixPath:
    return PurePosixPath(reference.replace("\\", "/"))


def own_folders(name: str) -> tuple[str, ...]:
    """The folders of a relative path without those, such as images/ and masks/, that only say what a file is."""
    folders = []
    for folder in as_path(name).parts[:-1]:
        role = IMAGE_FOLDER.fullmatch(fold(folder)) or LABEL_FOLDER.fullmatch(fold(folder))
        if role and role[1]:
            folders.append(folder[: len(role[1])])
        elif not role and folder not in ("..", "/"):
            folders.append(folder)
    return tuple(folders)


def split_of(name: str) -> str | None:
    """Whether a relative path lies in a train, validation or test folder."""
    return next(
        (SPLITS[word] for folder in own_folders(name) if (word := fold(folder).rstrip("0123456789")) in SPLITS), None
    )


class Catalogue:
    """The images of a data folder, by their posix paths relative to it."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self.root = root
        self.names = list(names)
        self._known = set(self.names)
        self._by_place: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in self.names:
            path = PurePosixPath(name)
            for leaf in {path.name, path.stem}:
                place = tuple(map(fold, (*own_folders(name), leaf)))
                self._by_place[place].append(name)
                for start in range(len(place)):
                    self._by_ending[place[start:]].append(name)

    def at(self, reference: str) -> list[str]:
        """The images with this name, with or without its extension, in the same place."""
        return self._by_place.get(self._place(reference), [])

    def namesakes(self, stem: str) -> list[str]:
        """The images that a mask or label file belongs to by its name: in the same place, or in a folder such as raw/."""
        place = self._place(stem)
        return self._by_place.get(place) or self._by_ending.get(place, [])

    def find(self, reference: str) -> list[str]:
        """The images that agree with the longest ending of a path, which may come from another computer."""
        if reference in self._known:
            return [reference]
        *folders, leaf = self._place(reference)
        places = [(*folders, leaf), (*folders, PurePosixPath(leaf).stem)]
        for start in range(len(folders) + 1):
            for place in places:
                if found := self._by_place.get(place[start:]) or self._by_ending.get(place[start:]):
                    return found
        return []

    @staticmethod
    def _place(reference: str) -> tuple[str, ...]:
        return tuple(map(fold, (*own_folders(reference), as_path(reference).name)))
