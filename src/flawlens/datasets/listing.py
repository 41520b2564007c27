"""--list: a text file that picks images of the data folder."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from flawlens.datasets.catalogue import Catalogue, as_path, fold
from flawlens.datasets.problems import Problems, some
from flawlens.errors import UsageError
from flawlens.formats.labels.documents import read_lines


def listed_images(listing: Path, catalogue: Catalogue, problems: Problems) -> list[str]:
    """The images that the lines name, singly or by sub-folder, in the catalogue's order."""
    if not listing.exists() and (catalogue.root / listing).exists():
        listing = catalogue.root / listing
    in_folder = defaultdict(list)
    for name in catalogue.names:
        for folder in PurePosixPath(name).parents[:-1]:
            in_folder[fold(folder.as_posix())].append(name)

    chosen: set[str] = set()
    for number, line in read_lines(listing):
        entry = line.strip('"')
        whole_folder = in_folder.get(fold(as_path(entry).as_posix()))
        names = whole_folder or catalogue.find(entry)
        if names[1:] and not whole_folder:
            problems.block("List", f"{listing}, line {number}: {entry} could be {some(names)}. Give its whole path.")
        elif names:
            chosen.update(names)
        elif not line.startswith("#"):
            problems.block(
                "List",
                f"{listing}, line {number}: {catalogue.root} has no image {entry}. "
                "Give one path a line, relative to that folder.",
            )
    if not chosen:
        problems.raise_first()
        raise UsageError(f"{listing} names no images. Give one path a line, relative to {catalogue.root}.")
    return [name for name in catalogue.names if name in chosen]
