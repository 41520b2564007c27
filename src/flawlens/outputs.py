"""Output folders that never replace a user's files and never appear half written."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flawlens.errors import UsageError


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder. Choose another output folder, or move this one.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder` on success and is removed otherwise."""
    require_vacant(folder)
    target = folder.resolve()
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.unfinished")
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise UsageError(f"{folder} cannot be created ({error.strerror}). Choose another output folder.") from error
    try:
        yield scratch
        publish(scratch, folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def publish(scratch: Path, folder: Path, *, last: str = "") -> None:
    """Make `scratch` the output `folder`. The file called `last` never appears before the others."""
    require_vacant(folder)
    target = folder.resolve()
    if not target.exists():
        scratch.rename(target)
        return
    # An empty folder may be someone's working directory, so it is filled rather than replaced.
    for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == last):
        entry.rename(target / entry.name)


def merge_into(source: Path, target: Path) -> None:
    """Move what one folder holds into another, joining sub-folders of equal name."""
    for entry in list(source.iterdir()):
        if (target / entry.name).is_dir():
            merge_into(entry, target / entry.name)
        else:
            entry.rename(target / entry.name)


def write_atomically(path: Path, content: bytes) -> None:
    """The file is whole or absent, even after a power cut or with two writers."""
    partial = path.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
