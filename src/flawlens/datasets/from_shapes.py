"""Data sets whose labels are drawn boxes, polygons and brush strokes."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from flawlens.datasets.catalogue import fold
from flawlens.datasets.dataset import UNLABELLED, Box, Dataset, Sample, Truth, split_unlabelled
from flawlens.datasets.label_files import LabelFiles, Tied
from flawlens.datasets.legend import FLAW, Legend, number_classes
from flawlens.datasets.problems import Problems, counted
from flawlens.datasets.source import SOUND_NAMES, Source, grid_of, make_dataset, no_flaws, size_text
from flawlens.errors import UsageError
from flawlens.formats.arrays import swaps_axes
from flawlens.formats.discovery import natural_key
from flawlens.formats.labels.annotation import Annotation, Shape, explained, scaled
from flawlens.formats.labels.raster import area, bounds, paint
from flawlens.formats.labels.registry import FORMATS, Format
from flawlens.formats.masks import read_orientation, upright


def from_shapes(format_name: str, files: LabelFiles, tied: Tied, source: Source) -> Dataset:
    format_, choices = FORMATS[format_name], source.choices
    shapes = [shape for _, annotation in tied.values() for shape in annotation.shapes]
    labels = sorted({shape.label for shape in shapes}, key=natural_key)
    if format_.numbered:
        legend = _legend_by_number(tied, source)
    else:
        declared = [name for content in files.found[format_name].values() for name in content.classes]
        legend = source.number(labels, declared=[*choices.names, *declared])
    if not any(legend.numbers[label] for label in labels) and not (source.trained or source.by_image):
        raise UsageError(no_flaws(source.root))

    boxes = sum(shape.kind == "box" for shape in shapes)
    as_masks = "boxes" not in choices.readings and (2 * boxes <= len(shapes) or "fill-boxes" in choices.readings)
    meanings = (label if (name := legend.meaning(label)) == label else f"{label} = {name}" for label in labels)
    notes = [f"{format_.title} labels: {'; '.join(meanings) or 'no flaws'}."]
    if as_masks and boxes:
        notes.append(f"{counted(boxes, 'rectangle is', 'rectangles are')} filled as drawn.")
    elif not as_masks and boxes < len(shapes):
        notes.append(f"{counted(len(shapes) - boxes, 'outline is', 'outlines are')} reduced to a box.")
    if as_masks and any(shape.kind in ("line", "points") for shape in shapes):
        notes.append(f"Lines and points are {choices.line_width} pixels wide. Change that with --labels line-width=N.")

    images = {name: _image(name, *tied[name], source) for name in tied}
    grids = source.problems.read_each("Labels", lambda name: grid_of(images[name]), tied)
    placer, samples = _Placer(format_, legend, as_masks, choices.line_width, source.problems), []
    for name, grid in grids.items():
        with source.problems.blocking_errors("Labels that do not fit their image"):
            if grid is None:
                samples.append(replace(images[name], mask_reader=images[name].blank_mask))
            elif sample := placer.labelled(images[name], grid, *tied[name]):
                samples.append(sample)
    return make_dataset(samples, "masks" if as_masks else "boxes", legend, notes)


def _legend_by_number(tied: Tied, source: Source) -> Legend:
    """For labels such as "class 0", whose names are the lines of classes.txt."""
    names, trained = source.choices.names, source.trained
    used = {int(shape.label.split()[1]): path for path, annotation in tied.values() for shape in annotation.shapes}
    highest = max(used, default=0)
    if names and highest >= len(names):
        source.problems.block(
            "Classes",
            f"{used[highest]} uses class {highest}, but the list of classes ends at {len(names) - 1}. Add its name.",
        )
    meanings = {}
    for number in used if trained else range(max(highest + 1, len(names))):
        label = f"class {number}"
        listed = names[number] if number < len(names) else None
        if stated := source.choices.meanings.get(str(number)) or source.choices.meanings.get(label):
            meanings[label] = stated
        elif trained and label in trained.numbers and listed not in trained.classes:
            meanings[label] = trained.meaning(label)
        else:
            meanings[label] = source.meaning(listed or (label if highest else FLAW))
    return number_classes(meanings, [], trained, source.root)


def _image(name: str, path: Path, annotation: Annotation, source: Source) -> Sample:
    sample = source.sample(name)
    if (embedded := annotation.embedded) and sample.path == path:
        return replace(sample, read=lambda: source.read(embedded()))
    return sample


@dataclass(frozen=True)
class _Placer:
    """Puts an annotation's shapes on its image."""

    format_: Format
    legend: Legend
    as_masks: bool
    line_width: int
    problems: Problems

    def labelled(self, sample: Sample, grid: tuple[int, ...], path: Path, annotation: Annotation) -> Sample | None:
        """None when no shape of the image can be used, or it has only a tag such as "cracked": neither is sound."""
        drawn_on, turn = annotation.grid or grid, 1
        if drawn_on != grid and sample.path and sample.path != path:
            turn = read_orientation(sample.path)
        if len(grid) != 2 or (drawn_on[::-1] if swaps_axes(turn) else drawn_on) != grid:
            raise UsageError(
                f"{path} was drawn on an image of {size_text(drawn_on[-2:])} pixels, but {sample.name} is "
                f"{size_text(grid)}. Use the image that was labelled."
            )
        size = np.array(drawn_on[::-1])
        shapes, boxes = [], []
        with explained(path, self.format_.title):
            drawn = [scaled(shape, size) for shape in annotation.shapes] if annotation.relative else annotation.shapes
        for shape in drawn:
            number = self.legend.numbers[shape.label]
            if (number is not None or self.as_masks) and (corners := self._corners(shape, size, path, sample.name)):
                shapes.append((shape, UNLABELLED if number is None else number))
                if number:
                    boxes.append(_upright_box(number, *corners, size, turn))
        if not shapes and (annotation.shapes or any(fold(tag) not in SOUND_NAMES for tag in annotation.tags)):
            return None
        reader = partial(self._read_mask, shapes, drawn_on, turn, path) if self.as_masks else None
        return replace(sample, boxes=tuple(boxes), mask_reader=reader)

    def _corners(self, shape: Shape, size: np.ndarray, path: Path, name: str) -> tuple[np.ndarray, np.ndarray] | None:
        """The lowest and highest (x, y) of the shape's part on the image, if it has one."""
        low, high = bounds(shape, self.line_width)
        start, stop = low.clip(0, size), high.clip(0, size)
        what = f"{path}: the {'box' if shape.kind == 'box' else 'shape'} at x={low[0]:.0f}, y={low[1]:.0f} of {name}"
        if (high - low).min() < 1e-6 or (shape.kind == "polygon" and len(shape.points) < 3):
            self.problems.warn("Empty boxes and shapes", f"{what} is empty, and is left out.")
            return None
        if (stop <= start).any():
            self.problems.warn("Boxes and shapes off the image", f"{what} lies outside the image, and is left out.")
            return None
        if shape.kind == "box" and max(*(start - low), *(high - stop)) > 1:
            self.problems.warn("Boxes across the border", f"{what} crosses the border, and is cut there.")
        return start, stop

    def _read_mask(self, shapes: list[tuple[Shape, int]], grid: tuple[int, ...], turn: int, path: Path) -> Truth:
        with explained(path, self.format_.title):
            if not self.format_.layered:  # A crack must not vanish under the band that it lies in.
                shapes = sorted(shapes, key=lambda pair: -area(pair[0]))
            return split_unlabelled(upright(paint(shapes, grid, line_width=self.line_width), turn))


def _upright_box(number: int, start: np.ndarray, stop: np.ndarray, size: np.ndarray, turn: int) -> Box:
    corners, size = np.array([start, stop])[:, ::-1], size[::-1]
    if turn != 1:
        # Where the first pixel of a 2×2 picture ends up tells which axes are reversed. All these turns swap the axes.
        reversed_axes = np.argwhere(upright(np.arange(4).reshape(2, 2), turn) == 0)[0]
        corners = np.sort(np.where(reversed_axes, size[::-1] - corners[:, ::-1], corners[:, ::-1]), axis=0)
    return Box(number, tuple(corners[0].tolist()), tuple(corners[1].tolist()))
