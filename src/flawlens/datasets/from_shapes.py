"""Data sets whose labels are drawn boxes, polygons and brush strokes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from flawlens.datasets.dataset import UNLABELLED, Box, Dataset, Sample, Truth, split_unlabelled
from flawlens.datasets.label_files import LabelFiles
from flawlens.datasets.legend import Legend
from flawlens.datasets.problems import counted
from flawlens.datasets.source import Source, grid_of, make_dataset, size_text
from flawlens.errors import UsageError
from flawlens.formats.discovery import natural_key
from flawlens.formats.labels.annotation import Annotation, Shape, explained
from flawlens.formats.labels.raster import LINE_WIDTH, bounds, paint
from flawlens.formats.labels.registry import FORMATS
from flawlens.formats.masks import read_orientation, upright


def from_shapes(
    format_name: str, files: LabelFiles, tied: dict[str, tuple[Path, Annotation]], source: Source
) -> Dataset:
    format_ = FORMATS[format_name]
    shapes = [shape for _, annotation in tied.values() for shape in annotation.shapes]
    labels = sorted({shape.label for shape in shapes}, key=natural_key)
    if format_.numbered:
        legend = source.number(labels, names=_names_by_number(tied, source))
    else:
        declared = [name for content in files.found[format_name].values() for name in content.classes]
        legend = source.number(labels, declared=[*source.choices.names, *declared])
    if not any(legend.numbers.values()) and not source.trained:
        raise UsageError(
            f"The labels of {source.root} mark no flaw at all, so there is only one class. Add flawed parts."
        )

    boxes = sum(shape.kind == "box" for shape in shapes)
    as_masks = "boxes" not in source.choices.readings and (
        2 * boxes <= len(shapes) or "fill-boxes" in source.choices.readings
    )
    notes = [f"{format_.title} labels: {', '.join(legend.classes[1:])}."]
    if as_masks and boxes:
        notes.append(f"{counted(boxes, 'rectangle is', 'rectangles are')} filled like polygons.")
    elif not as_masks and boxes < len(shapes):
        notes.append(f"{counted(len(shapes) - boxes, 'outline is', 'outlines are')} taken as boxes.")
    width = source.choices.line_width or LINE_WIDTH
    if as_masks and any(shape.kind in ("line", "points") for shape in shapes):
        notes.append(f"Lines and points are drawn {width} pixels wide. Change that with --labels line-width=N.")

    def place(name: str) -> Sample | None:
        path, annotation = tied[name]
        sample = source.sample(name)
        if (embedded := annotation.embedded) and sample.path == path:
            sample = replace(sample, read=lambda: source.read(embedded()))
        return _labelled(sample, path, annotation, legend, as_masks, width, source)

    placed = source.problems.read_each("Labels that do not fit their image", place, tied)
    return make_dataset(
        [sample for sample in placed.values() if sample], "masks" if as_masks else "boxes", legend, notes
    )


def _names_by_number(tied: dict[str, tuple[Path, Annotation]], source: Source) -> dict[str, str]:
    names = source.choices.names
    count = len(names)
    for path, annotation in tied.values():
        highest = max((int(shape.label) for shape in annotation.shapes), default=-1)
        count = max(count, highest + 1)
        if names and highest >= len(names):
            source.problems.block(
                "Classes",
                f"{path} uses class {highest}, but the list of classes ends at {len(names) - 1}. Add the missing names.",
            )
    unnamed = ["flaw"] if count == 1 else [f"class {number}" for number in range(count)]
    return {str(number): name for number, name in enumerate([*names, *unnamed[len(names) :]])}


def _labelled(
    sample: Sample, path: Path, annotation: Annotation, legend: Legend, as_masks: bool, line_width: int, source: Source
) -> Sample | None:
    """None when every shape of the image is unusable, since that does not make it sound."""
    grid = grid_of(sample)
    if grid is None:
        return replace(sample, mask_reader=sample.blank_mask)  # Raises what is wrong with the image.
    drawn_on, turn = annotation.grid or grid, 1
    if drawn_on != grid:
        turn = read_orientation(sample.path) if sample.path and sample.path != path else 1
    if len(grid) != 2 or upright(np.broadcast_to(0, drawn_on), turn).shape != grid:
        raise UsageError(
            f"{path} was drawn on an image of {size_text(drawn_on[-2:])} pixels, but {sample.name} is {size_text(grid)}. "
            "Use the image that was labelled."
        )
    size = np.array(drawn_on[::-1])
    shapes, boxes = [], []
    for shape in annotation.shapes:
        shape = replace(shape, points=shape.points * size) if annotation.relative else shape
        low, high = bounds(shape, line_width)
        start, stop = low.clip(0, size), high.clip(0, size)
        what = f"{path}: the {'box' if shape.kind == 'box' else 'shape'} at x={low[0]:.0f}, y={low[1]:.0f} of {sample.name}"
        if (high - low).min() < 1e-6 or (shape.kind == "polygon" and len(shape.points) < 3):
            source.problems.warn("Empty boxes and shapes", f"{what} is empty, and is left out.")
        elif (stop <= start).any():
            source.problems.warn("Boxes and shapes off the image", f"{what} lies outside the image, and is left out.")
        else:
            if shape.kind == "box" and max(*(start - low), *(high - stop)) > 1:
                source.problems.warn("Boxes across the border", f"{what} crosses the border, and is cut there.")
            number = legend.numbers[shape.label]
            shapes.append((shape, UNLABELLED if number is None else number))
            if number:
                boxes.append(_upright_box(number, start, stop, size, turn))
    if annotation.shapes and not shapes:
        return None
    reader = partial(_read_mask, shapes, drawn_on, turn, line_width, path) if as_masks else None
    return replace(sample, boxes=tuple(boxes), mask_reader=reader)


def _upright_box(number: int, start: np.ndarray, stop: np.ndarray, size: np.ndarray, turn: int) -> Box:
    corners, size = np.array([start, stop])[:, ::-1], size[::-1]
    if turn != 1:
        # Where the first pixel of a 2×2 picture ends up tells which axes are reversed. All these turns swap the axes.
        reversed_axes = np.argwhere(upright(np.arange(4).reshape(2, 2), turn) == 0)[0]
        corners = np.sort(np.where(reversed_axes, size[::-1] - corners[:, ::-1], corners[:, ::-1]), axis=0)
    return Box(number, tuple(corners[0].tolist()), tuple(corners[1].tolist()))


def _read_mask(shapes: list[tuple[Shape, int]], grid: tuple[int, ...], turn: int, line_width: int, path: Path) -> Truth:
    with explained(path, "drawn"):
        return split_unlabelled(upright(paint(shapes, grid, line_width=line_width), turn))
