"""Find the images in a folder as people have it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flawlens.errors import UsageError
from flawlens.formats import registry

if TYPE_CHECKING:
    from flawlens.formats.dicom_frames import Frame

_STRAY_NAMES = {
    "thumbs.db",
    "desktop.ini",
    "dicomdir",
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "system volume information",
}
_ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")
_HEADER_BYTES = 2**16


def find_images(folder: str | Path) -> list[Path]:
    """Every image and volume in and below `folder`, in natural order.

    A Zarr store or a DICOM series is one entry: its folder, which may be `folder` itself.
    A raw file that a header describes is listed by that header.
    """
    return sorted(_walk(Path(folder), frozenset()), key=lambda path: [natural_key(part) for part in path.parts])


def images_in(folder: Path) -> list[Path]:
    """The image files directly in `folder`, in natural order."""
    return _images_among([path for path in _entries(folder) if not path.is_dir()])


def is_image(path: Path) -> bool:
    """Whether `path` is meant as an image or volume, be it readable or not."""
    if is_stray(path):
        return False
    suffix = path.suffix.lower()
    return suffix in registry.BY_SUFFIX or suffix in registry.UNREADABLE_SUFFIXES or is_dicom(path)


def is_stray(path: Path) -> bool:
    """Whether an operating system or an office program left `path` behind."""
    return path.name.startswith((".", "~$")) or path.name.lower() in _STRAY_NAMES


def is_zarr(folder: Path) -> bool:
    return folder.suffix.lower() == ".zarr" or any((folder / marker).is_file() for marker in _ZARR_MARKERS)


def natural_key(name: str | Path) -> tuple[list[str | int], str]:
    """Sorts slice2 before slice10, whatever the letter case."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], str(name)


def dicom_series(files: Sequence[Path]) -> "list[list[Frame]]":
    """The series of positioned slices among `files`."""
    candidates = [file for file in files if is_dicom(file)]
    if len(candidates) < 2:
        return []
    from flawlens.formats.dicom_series import find_series

    return find_series(candidates)


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:  # A link that leads in a circle.
        return
    if is_zarr(folder):
        yield folder
        return
    files = []
    for path in _entries(folder):
        if path.is_dir():
            yield from _walk(path, ancestors | {real})
        else:
            files.append(path)
    images = _images_among(files)
    if slices := {frame.file.path for series in dicom_series(images) for frame in series}:
        yield folder
    yield from (image for image in images if image not in slices)


def _entries(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if not is_stray(path)]
    except OSError as error:
        raise UsageError(f"The folder {folder} cannot be listed ({error.strerror}). Check the path.") from error


def _images_among(files: Sequence[Path]) -> list[Path]:
    headers = [file for file in files if file.suffix.lower() in registry.HEADER_SUFFIXES]
    described = {word for header in headers for word in re.split(rb"\s*[=:/\\\r\n]\s*", _head(header, _HEADER_BYTES))}
    stems = {header.stem for header in headers}

    def is_described(file: Path) -> bool:
        return file.suffix.lower() in registry.RAW.suffixes and (
            file.stem in stems or bytes(Path(file.name)) in described
        )

    return sorted((file for file in files if is_image(file) and not is_described(file)), key=natural_key)


def is_dicom(path: Path) -> bool:
    suffix = path.suffix.lower()
    # Scanners name their files IM0001, or after an identifier such as 1.2.840.7.
    unnamed = not suffix or suffix[1:].isdecimal()
    return suffix in registry.DICOM.suffixes or (unnamed and registry.DICOM.opens(_head(path, 132)))


def _head(path: Path, size: int) -> bytes:
    """The first bytes, or none: an unreadable file is reported when it is read, not while it is listed."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError:
        return b""
