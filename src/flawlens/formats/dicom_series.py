"""A DICOM series: one file per slice, in a folder."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flawlens.errors import ImageError
from flawlens.formats.dicom import has_positions, read_volume
from flawlens.formats.dicom_frames import Frame, read_frames
from flawlens.formats.guards import FileProblem, blaming
from flawlens.formats.stored import Stored


def find_series(files: Sequence[Path]) -> list[list[Frame]]:
    """Group the files that are parallel slices of one scan. Radiographs and scout views are left out."""
    groups = defaultdict(list)
    for file in files:
        with suppress(ImageError), blaming(file):  # A damaged file is reported when it is read.
            frame, *more = read_frames(file)
            if not more and frame.position is not None:
                groups[frame.file.header.get("SeriesInstanceUID"), *frame.normal.round(2)].append(frame)
    return [frames for frames in groups.values() if has_positions(frames)]


def read_series(folder: Path, series: Sequence[Sequence[Frame]], files: Sequence[Path]) -> Stored:
    """The one series among the DICOM `files` of a folder."""
    if len(series) > 1:
        examples = ", ".join(frames[0].file.path.name for frames in series[:3])
        raise FileProblem(f"holds {len(series)} DICOM series (those of {examples}). Give each its own folder.")
    # A damaged first or last slice would leave no gap, and the volume would just be shorter.
    for file in sorted(set(files) - {frame.file.path for frame in series[0]}):
        with blaming(file):
            read_frames(file)
    return read_volume(folder, series[0])
