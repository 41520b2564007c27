"""Sort the files of a data folder into images, masks and everything else."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from flawlens.datasets.catalogue import IMAGE_FOLDER, LABEL_FOLDER, Catalogue, fold
from flawlens.errors import UsageError
from flawlens.formats.discovery import find_images, is_stray, is_zarr, natural_key

MASK_MARK = re.compile(
    r"[_. -](?:masks?|labels?|gt|seg|segmentation|annotation)$|^(?:mask|label|gt)[_ -]", re.IGNORECASE
)
LABEL_SUFFIXES = {".txt", ".xml", ".json", ".csv", ".tsv", ".xlsx", ".yaml", ".yml", ".names"}
# Of two files with one stem, the mask is the one in the format that comes first here.
MASK_SUFFIXES = (".png", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True, eq=False)
class Layout:
    """`masks` lists the mask files found for each image; `orphans` are masks of no image, or of several."""

    catalogue: Catalogue
    masks: dict[str, list[str]]
    orphans: dict[str, list[str]]
    documents: list[Path]

    @property
    def root(self) -> Path:
        return self.catalogue.root

    def named(self, *names: str) -> list[Path]:
        return [path for path in self.documents if fold(path.name) in names]


def read_layout(root: Path) -> Layout:
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. Give the folder that holds the images and their labels.")
    pictures = [path.relative_to(root).as_posix() for path in find_images(root)]
    if pictures == ["."]:
        raise UsageError(f"{root} is a single volume. Give the folder that holds it and its labels.")
    masks = {name for name in pictures if in_folder(name, LABEL_FOLDER)}
    others = Catalogue(root, (name for name in pictures if name not in masks))
    masks |= _marked_as_masks(others) or (set() if masks else _twins_of_photos(others))
    catalogue = Catalogue(root, (name for name in pictures if name not in masks))

    paired, orphans = defaultdict(list), {}
    for mask in sorted(masks, key=natural_key):
        stem = str(PurePosixPath(mask).with_suffix(""))
        images = catalogue.at(stem) or catalogue.at(_unmarked(mask))
        images = images or catalogue.namesakes(stem) or catalogue.namesakes(_unmarked(mask))
        if len(images) == 1:
            paired[images[0]].append(mask)
        else:
            orphans[mask] = images
    return Layout(catalogue, dict(paired), orphans, _documents(root))


def in_folder(name: str, role: re.Pattern[str]) -> bool:
    """Whether the innermost folder of the path that says what its files are has this role."""
    for folder in reversed(PurePosixPath(name).parts[:-1]):
        if IMAGE_FOLDER.fullmatch(folder) or LABEL_FOLDER.fullmatch(folder):
            return bool(role.fullmatch(folder))
    return False


def _unmarked(mask: str) -> str:
    path = PurePosixPath(mask)
    return f"{path.parent}/{MASK_MARK.sub('', path.stem, count=1)}"


def _marked_as_masks(pictures: Catalogue) -> set[str]:
    marked = {name for name in pictures.names if MASK_MARK.search(PurePosixPath(name).stem)}
    return marked if any(pictures.at(_unmarked(name)) for name in marked) else set()


def _twins_of_photos(pictures: Catalogue) -> set[str]:
    masks = set()
    for name in pictures.names:
        twins = pictures.at(str(PurePosixPath(name).with_suffix("")))
        if len(twins) == 2 and _mask_rank(name) < max(map(_mask_rank, twins)):
            masks.add(name)
    return masks


def _mask_rank(name: str) -> int:
    suffix = PurePosixPath(name).suffix.lower()
    return MASK_SUFFIXES.index(suffix) if suffix in MASK_SUFFIXES else len(MASK_SUFFIXES)


def _documents(root: Path) -> list[Path]:
    found = []
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        folders[:] = [
            name
            for name in folders
            if not is_stray(here / name) and not is_zarr(here / name) and not _leads_back(here / name)
        ]
        found += [here / name for name in files if Path(name).suffix.lower() in LABEL_SUFFIXES]
    return sorted((path for path in found if not is_stray(path)), key=lambda path: natural_key(path.as_posix()))


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.absolute().parents)
