"""A folder of numbered slices as one volume."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from flawlens.formats import registry, scale
from flawlens.formats.guards import FileProblem, blaming, check_size
from flawlens.formats.lazy import by_slice
from flawlens.formats.stored import Stored


def read_stack(folder: Path, files: Sequence[Path], read_file: Callable[[Path], Stored]) -> Stored:
    ordered = _in_numeric_order(files)

    def read_plane(file: Path) -> Stored:
        with blaming(file):
            plane = read_file(file)
            if len(plane.grid) != 2:
                raise FileProblem("is a volume itself, so it cannot be a slice. Name the file instead of its folder.")
        return plane

    # The outer slices of a colour stack are often black, and would pass for grey.
    samples = {file: read_plane(file) for file in (ordered[0], ordered[len(ordered) // 2], ordered[-1])}
    model_file, model = max(samples.items(), key=lambda sample: sample[1].channels)

    def misfit(file: Path, found: str) -> FileProblem:
        return FileProblem(
            f"mixes slices of different sizes or types: {file.name} is {found}, but {model_file.name} is "
            f"{_describe(model.pixels.shape)} {model.pixels.dtype}. Keep only the slices of one scan in the folder."
        )

    def pixels_of(file: Path, plane: Stored) -> np.ndarray:
        if (plane.grid, plane.pixels.dtype) != (model.grid, model.pixels.dtype) or plane.channels > model.channels:
            raise misfit(file, f"{_describe(plane.pixels.shape)} {plane.pixels.dtype}")
        pixels = plane.pixels[...]
        return pixels if plane.channels == model.channels else np.broadcast_to(pixels[..., None], model.pixels.shape)

    for file, plane in samples.items():
        pixels_of(file, plane)
    for file in ordered:
        with blaming(file):
            grid = registry.ask(file, "read_grid") or read_plane(file).grid
        if grid != model.grid:
            raise misfit(file, _describe(grid))
    check_size((len(ordered), *model.grid), model.channels)
    shape = (len(ordered), *model.pixels.shape)
    pixels = by_slice(folder, shape, model.pixels.dtype, lambda z: pixels_of(ordered[z], read_plane(ordered[z])))
    stated = scale.from_lengths((None, *model.scale.spacing)) if model.scale.spacing else scale.Scale()
    return Stored(pixels, model.channels, stated, model.bits, model.databar_rows, model.notes)


def _in_numeric_order(files: Sequence[Path]) -> list[Path]:
    """Sort by the one number that changes from name to name, and insist that it counts evenly."""
    if len(files) < 2:
        raise FileProblem("holds fewer than two images, so it is no stack. Name the folder that holds the slices.")
    names = [re.split(r"(\d+)", file.stem.casefold()) for file in files]
    for file, name in zip(files, names, strict=True):
        if name[::2] != names[0][::2]:
            raise FileProblem(
                f"holds {files[0].name} and {file.name}, which are not numbered slices of one scan. "
                "Move out whatever is not a slice."
            )
    columns = [[int(name[at]) for name in names] for at in range(1, len(names[0]), 2)]
    counters = [column for column in columns if len(set(column)) > 1]
    if len(counters) != 1 or len(set(counters[0])) < len(files):
        raise FileProblem(
            f"holds names from {files[0].name} to {files[-1].name} that do not differ in exactly one number, "
            "so their order is in doubt. Keep one scan in the folder, and number each slice once."
        )
    numbered = sorted(zip(counters[0], files, strict=True))
    steps = [after - before for (before, _), (after, _) in pairwise(numbered)]
    step = min(steps) if len(steps) > 1 else 1  # Every n-th slice is a stack too, but two slices show no rhythm.
    for (number, before), (next_number, after) in pairwise(numbered):
        if next_number - number != step:
            raise FileProblem(f"has a gap between {before.name} and {after.name}. Add the missing slices.")
    return [file for _, file in numbered]


def _describe(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape))
