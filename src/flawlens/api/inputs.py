"""Turn what a user asks to have inspected into jobs with names and output stems that never collide."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from flawlens.console import say
from flawlens.errors import ImageError, UsageError
from flawlens.evaluation.comparison import Comparison
from flawlens.findings import Inspection
from flawlens.formats.discovery import find_images
from flawlens.report.ledger import RECORD_FILE
from flawlens.report.records import RESULTS_FILE
from flawlens.scan import Scan

Input = str | Path | np.ndarray | Scan


@dataclass(frozen=True)
class Job:
    """One scan to inspect. `name` is what the tables call it; `file_name` is the relative path its outputs mirror."""

    name: str
    file_name: str
    read: Callable[[], Scan]
    path: Path | None = None
    part: str | None = None
    compare: Callable[[Scan, Inspection], Comparison] | None = None


def gather(
    inputs: Input | Sequence[Input], read: Callable[[Input], Scan], *, stack: bool, absolute: bool = False
) -> list[Job]:
    """A job per array, per file, and per image under a folder. A file that is named twice is inspected once."""
    given = [inputs] if isinstance(inputs, Input) else list(inputs)
    jobs: dict[Path | int, Job] = {}
    for index, source in enumerate(given):
        if not isinstance(source, str | Path):
            jobs[index] = Job(f"array-{index}", f"array-{index}", partial(read, source))
            continue
        path = Path(source).absolute() if absolute else Path(source)
        found = _images_in(path) if path.is_dir() and not stack else [path]
        if path in found:  # A folder of DICOM slices is one scan, and may hold other images besides.
            own = path.absolute().name
            jobs.setdefault(
                path.resolve(), Job(str(source), own if own.strip(".") else "stack", partial(read, path), path)
            )
        if found == [path]:
            continue
        parts = _parts_in(path)
        for image in found:
            name = image.relative_to(path).as_posix()
            jobs.setdefault(image.resolve(), Job(name, name, partial(read, image), image, parts.get(name)))
        # A part must not pass on its other views when one that the table lists is lost.
        names = {image.relative_to(path).as_posix() for image in found}
        present = {parts[name] for name in names & parts.keys()}
        for name, part in parts.items():
            if part in present and name not in names and not (path / name).exists():
                jobs[path / name] = Job(name, "missing", partial(_missing, name, part), None, part)
    if not jobs:
        raise UsageError("There is nothing to inspect. Give image files, or a folder of images.")
    if not any(job.path is None or job.path.exists() for job in jobs.values()):
        raise UsageError(f"{given[0]} does not exist. Check the path.")
    # Two folders may both hold a 1.png; only the path as given tells those apart.
    uses = Counter(job.name for job in jobs.values())
    return [replace(job, name=job.path.as_posix()) if uses[job.name] > 1 and job.path else job for job in jobs.values()]


def _missing(name: str, part: str) -> Scan:
    raise ImageError(f"{name} is a view of {part} in groups.csv, and is not there. Add it, or remove its row.")


def _images_in(folder: Path) -> list[Path]:
    found = find_images(folder)
    below = {parent for image in found for parent in image.relative_to(folder).parents[:-1]}
    left_out = {parent: contents for parent in sorted(below) if (contents := other_contents(folder / parent))}
    for parent, contents in left_out.items():
        say(f"Leaving out {folder / parent}: it holds {contents}.")
    images = [image for image in found if left_out.keys().isdisjoint(image.relative_to(folder).parents)]
    if not images:
        raise UsageError(f"{folder} holds no image. Give image files, or a folder of images.")
    return images


def other_contents(folder: Path) -> str | None:
    """What a sub-folder holds, when its pictures are no specimens."""
    if any((folder / name).is_file() for name in (RESULTS_FILE, RECORD_FILE)) and (folder / "findings.csv").is_file():
        return "earlier results"
    if folder.name.lower() == "masks" and any(beside.name.lower() == "images" for beside in folder.parent.iterdir()):
        return "the masks of a data set"
    return None


def _parts_in(folder: Path) -> dict[str, str]:
    """A data set keeps its groups.csv beside images/, which is the folder that people then inspect."""
    from flawlens.datasets.groups import read_groups  # A tenth of a second that a single file need not pay.

    parts = read_groups(folder, with_missing=True)
    folder = folder.absolute()
    if parts or folder.name.lower() != "images":
        return parts
    parts = read_groups(folder.parent, with_missing=True)
    inside = f"{folder.name}/"
    return {
        name.removeprefix(inside): part
        for name, part in parts.items()
        if name.startswith(inside) or not (folder.parent / name).exists()
    }


def output_stems(file_names: Sequence[str]) -> list[str]:
    """Each name without its suffix; where that would clash on any disk, with its suffix, and then with a number."""
    plain = [name.removesuffix(PurePosixPath(name).suffix) for name in file_names]
    uses = Counter(map(on_disk, plain))
    taken = {key for key, count in uses.items() if count == 1}
    copies: Counter[str] = Counter()
    stems = []
    for name, stem in zip(file_names, plain, strict=True):
        if uses[on_disk(stem)] > 1:
            stem = name
            while on_disk(stem) in taken:
                copies[name] += 1
                stem = f"{name}-{copies[name] + 1}"
            taken.add(on_disk(stem))
        stems.append(stem)
    return stems


def on_disk(name: str) -> str:
    """Windows and macOS ignore letter case, and macOS also how an umlaut is composed."""
    return unicodedata.normalize("NFC", name).casefold()
