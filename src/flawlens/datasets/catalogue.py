"""Find the image that a mask, a label file or a table means.

A name is only ever looked up among the images of the data folder and never opened, so it cannot lead outside.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "validation"
)
_ROLE = "(?:(.+)[_ -])?(?:{})(?:[_ -](" + "|".join(SPLITS) + "))?"
IMAGE_FOLDER = re.compile(_ROLE.format("images?|imgs?|jpegimages|photos?|pictures?"), re.IGNORECASE)
LABEL_FOLDER = re.compile(
    _ROLE.format("masks?|labels?|annotations?|annots?|anns?|ground[_ -]?truths?|gts?|segs?|segmentations?(?:class)?"),
    re.IGNORECASE,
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
        role = IMAGE_FOLDER.fullmatch(folder) or LABEL_FOLDER.fullmatch(folder)
        if role:
            folders += [part for part in role.groups() if part]
        elif folder not in ("..", "/"):
            folders.append(folder)
    return tuple(folders)


def split_of(name: str) -> str | None:
    """Whether a relative path lies in a train, validation or test folder."""
    return next(filter(None, map(_split, own_folders(name))), None)


def class_folder(name: str) -> str | None:
    """The outermost folder of an image's path that could name a class."""
    return next((folder for folder in own_folders(name) if not _split(folder)), None)


def _split(folder: str) -> str | None:
    return SPLITS.get(fold(folder).rstrip("0123456789"))


class Catalogue:
    """The images of a data folder, by their posix paths relative to it."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self.root = root
        self.names = list(names)
        self._folders_of: dict[str, list[str]] = {}
        self._by_place: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_number: dict[str, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for name in self.names:
            *folders, leaf = self._place(name)
            self._folders_of[name] = folders
            self._folders.update(folders)
            if (stem := PurePosixPath(leaf).stem).isdecimal():
                self._by_number[str(int(stem))].append(name)
            for place in {(*folders, leaf), (*folders, stem)}:
                self._by_place[place].append(name)
                for start in range(len(place)):
                    self._by_ending[place[start:]].append(name)

    def at(self, reference: str) -> list[str]:
        """The images with this name, with or without its extension, in the same place."""
        return self._by_place.get(self._place(reference), [])

    def namesakes(self, stem: str) -> list[str]:
        """The images that a mask or label file is named after: in the same place, or in a folder such as raw/."""
        place = self._place(stem)
        return self._by_place.get(place) or self._by_ending.get(place, [])

    def find(self, reference: str) -> list[str]:
        """The images that agree with the longest ending of a path, which may come from another computer."""
        if reference in self._folders_of:
            return [reference]
        *folders, leaf = self._place(reference)
        places = [(*folders, leaf), (*folders, PurePosixPath(leaf).stem)]
        for start in range(len(folders) + 1):
            for place in places:
                if found := self._by_place.get(place[start:]) or self._by_ending.get(place[start:]):
                    if start and (folder := folders[start - 1]) in self._folders:
                        # A missing good/1.png must not be taken for cracked/1.png.
                        return [name for name in found if folder in (self._folders_of[name] or [folder])]
                    return found
        # A spreadsheet turns 007 into 7.
        return [name for name in self._by_number.get(leaf, []) if self._folders_of[name][: len(folders)] == folders]

    @staticmethod
    def _place(reference: str) -> tuple[str, ...]:
        return tuple(map(fold, (*own_folders(reference), as_path(reference).name)))
