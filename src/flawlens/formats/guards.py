"""What keeps a damaged or oversized file from becoming a crash, a long wait or a wrong image."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from flawlens.errors import FlawlensError, ImageError

MAX_PIXELS = 2**30
"""Per image or slice: 32,768 × 32,768."""
MAX_VOXELS = 10**12
MAX_VOXELS_AT_ONCE = 2**32
"""For volumes that are compressed as one piece, so that no part can be read without the rest."""

# These libraries log harmless quirks, such as odd colour profiles, and unhandled logs end up in the terminal.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class FileProblem(Exception):
    """The rest of a sentence that begins with the file's name, which `blaming` puts in front."""


@contextmanager
def blaming(source: Path | str) -> Iterator[None]:
    """Turn whatever goes wrong while reading `source` into one ImageError that names it."""
    try:
        yield
    except FlawlensError:
        raise
    except FileProblem as problem:
        raise ImageError(f"{source} {problem}") from problem
    except MemoryError as error:
        raise ImageError(f"{source} does not fit in memory. Close other programs, or crop it.") from error
    except Exception as error:  # Decoders raise errors of every type on damaged files.
        if isinstance(error, OSError) and error.filename:
            cause = f"cannot be opened ({error.strerror}). Check the path and your permission to read it."
        else:
            detail = " ".join(str(error).split())[-200:] or type(error).__name__
            cause = f"is damaged or incomplete ({detail}). Copy or export it again."
        raise ImageError(f"{source} {cause}") from error


def check_size(grid: Sequence[int], channels: int = 1, *, max_voxels: int = MAX_VOXELS) -> None:
    """Refuse a size from a header, before anything is allocated for it."""
    size = " × ".join(f"{length:,}" for length in grid)
    if min(*grid, channels) < 1:
        raise FileProblem(f"holds no pixels (its size is {size}). Export it again.")
    # Up to four channels are an ordinary picture; further ones count as further pictures.
    pixels = math.prod(grid[-2:]) * math.ceil(channels / 4)
    if pixels > MAX_PIXELS:
        raise FileProblem(
            f"has {size} pixels, above the limit of {MAX_PIXELS:,} for an image or slice. Cut it into parts."
        )
    if pixels * math.prod(grid[:-2]) > max_voxels:
        remedy = "Cut it into parts." if max_voxels == MAX_VOXELS else "Save it uncompressed, or as TIFF or Zarr."
        raise FileProblem(f"has {size} voxels, above the limit of {max_voxels:,} for this kind of file. {remedy}")


def check_complete(path: Path, needed_bytes: int) -> None:
    if (size := path.stat().st_size) < needed_bytes:
        raise FileProblem(f"is incomplete: {path.name} has {size:,} of {needed_bytes:,} bytes. Copy it again.")


def data_file(header: Path, name: str) -> Path:
    """The file that a header names, which must lie in the header's folder or below."""
    relative = PureWindowsPath(name)  # Understands both kinds of slash, drives and network shares.
    if relative.anchor or ".." in relative.parts:
        raise FileProblem(
            f"points to {name}, outside its own folder. Put the data beside it and name it there without a folder."
        )
    path = header.parent.joinpath(*relative.parts)
    if not path.is_file():
        raise FileProblem(f"needs the data file {name}, which is missing. Copy it into the same folder.")
    if not path.resolve().is_relative_to(header.resolve().parent):
        raise FileProblem(f"points to {name}, a link that leads outside its own folder. Put the data itself there.")
    return path
