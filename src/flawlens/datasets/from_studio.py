"""The labels made in the studio, laid over those that the folder has of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from flawlens.datasets.catalogue import fold
from flawlens.datasets.choosing import read_labels, unlabelled
from flawlens.datasets.dataset import UNLABELLED, Box, Dataset, Sample, Truth, split_unlabelled
from flawlens.datasets.large_masks import on_disk
from flawlens.datasets.legend import BACKGROUND, Legend
from flawlens.datasets.problems import Problems, counted, some
from flawlens.datasets.source import Source, make_dataset, no_flaws
from flawlens.datasets.splits import slabs
from flawlens.datasets.studio_files import LabelKind, Marks, Project, StudioFiles, read_plane, read_stored
from flawlens.errors import UsageError


class Guessed(Sample):
    """An image whose label was taken from the preview or a result, and not confirmed."""


def without_guesses(dataset: Dataset) -> Dataset:
    """A model that is scored against a model's guesses, perhaps its own, looks better than it is."""
    if not (names := [sample.name for sample in dataset.samples if isinstance(sample, Guessed)]):
        return dataset
    remedy = "Check each in the studio, and mark it as complete."
    if len(names) == len(dataset.samples):
        raise UsageError(f"All labels were taken from a model ({some(names)}), so none can score one. {remedy}")
    samples = [sample for sample in dataset.samples if not isinstance(sample, Guessed)]
    return replace(dataset, samples=samples, notes=[*dataset.notes, f"The unchecked labels are left out. {remedy}"])


def own_labels(source: Source, *, by_image: bool) -> Dataset:
    """Those of a folder that is still being labelled: it may lack masks, or any flaw so far."""
    masks, names = source.layout.masks, source.names
    if masks and not by_image and source.choices.source in (None, "masks"):
        names = [name for name in names if name in masks or source.is_declared_sound(name)]
    if not names:
        return Dataset([], (BACKGROUND,), "none")
    dataset = read_labels(replace(source, names=names, trained=None, by_image=by_image, problems=(found := Problems())))
    if not by_image or dataset.kind == "classes":
        source.problems.extend(problem for problem in found if problem.message != no_flaws(source.root))
    return dataset


@dataclass(frozen=True, eq=False)
class StudioLabels:
    """Reads the labels of the project's kind, numbered as `classes`. A file of the studio's replaces the own label."""

    files: StudioFiles
    project: Project
    own: Dataset

    @cached_property
    def own_names(self) -> list[str]:
        """The present names of the folder's own classes, if its labels can serve as this kind."""
        fits = self.own.kind == self.project.kind or (self.own.kind, self.project.kind) == ("masks", "boxes")
        return [self.project.renamed.get(name, name) for name in self.own.classes] if fits else []

    @cached_property
    def classes(self) -> list[str]:
        spellings: dict[str, str] = {}
        for name in (BACKGROUND, *self.project.classes.get(self.project.kind, ()), *self.own_names):
            spellings.setdefault(fold(name), name)
        return list(spellings.values())

    @cached_property
    def inherited(self) -> dict[str, Sample]:
        return {sample.name: sample for sample in self.own.samples} if self.own_names else {}

    @cached_property
    def from_own(self) -> np.ndarray:
        places = list(map(fold, self.classes))
        return number_table([places.index(fold(name)) for name in self.own_names])

    def marks(self, name: str) -> Marks:
        if (path := self.files.label(self.project.kind, name)).exists():
            return read_stored(Marks, path)
        if (sample := self.inherited.get(name)) is None:
            return Marks()
        if self.project.kind == "boxes":
            return _renumbered(Marks(boxes=sample.read_boxes()), self.from_own)
        return _renumbered(Marks(image_class=sample.image_class), self.from_own)

    def own_plane(self, truth: Truth, part: int | slice) -> np.ndarray:
        """A part of one of the folder's own masks, as the studio would store it."""
        mask, valid = truth
        plane = self.from_own[mask[part]]
        return plane if valid is None else np.where(valid[part], plane, UNLABELLED)

    def read_mask(self, sample: Sample, numbers: np.ndarray) -> Truth:
        """`numbers` turns the studio's class numbers into the data set's."""
        grid, own = sample.read().grid, self.inherited.get(sample.name)
        if (path := self.files.label("masks", sample.name)).exists():
            return split_unlabelled(numbers[read_plane(path, grid)])
        empty: Callable[..., np.ndarray] = np.zeros if len(grid) == 2 else on_disk
        mask, valid = empty(grid, np.uint8), empty(grid, np.bool_)

        def put(part: int | slice, plane: np.ndarray) -> None:
            mask[part], labelled = split_unlabelled(numbers[plane])
            valid[part] = True if labelled is None else labelled

        if own:
            truth = own.read_mask()
            for slab in slabs(grid):
                put(slab, self.own_plane(truth, slab))
        for z, path in self.files.slices(sample.name).items():
            if z >= grid[0]:
                raise UsageError(f"{path} was painted on a deeper volume. Restore that volume, or delete this file.")
            put(z, read_plane(path, grid[1:]))
        return mask, None if valid.all() else valid

    def labelled(self, sample: Sample, numbers: np.ndarray) -> Sample | None:
        if own := self.inherited.get(sample.name):
            sample = replace(sample, read=own.read)  # A label file may hold its image.
        if self.files.is_guessed(self.project.kind, sample.name):
            sample = Guessed(**vars(sample))
        if self.project.kind != "masks":
            marks = _renumbered(self.marks(sample.name), numbers)
            return None if marks == Marks() else replace(sample, boxes=marks.boxes, image_class=marks.image_class)
        if sample.name in self.inherited or self.files.has_label("masks", sample.name):
            return replace(sample, mask_reader=partial(self.read_mask, sample, numbers))
        return None


def uses_studio(root: Path) -> bool:
    """Merely opening a folder in the studio changes nothing about how it is read."""
    files = StudioFiles(root)
    if not files.project.exists():
        return False
    project = read_stored(Project, files.project)
    return bool(project.renamed) or any(path.is_file() for path in (files.folder / project.kind).rglob("*"))


def from_studio(source: Source) -> Dataset:
    files = StudioFiles(source.root)
    project = read_stored(Project, files.project)
    labels = StudioLabels(files, project, own_labels(source, by_image=project.kind == "classes"))
    kind, legend = project.kind, source.number(labels.classes[1:])
    places = [0, *(legend.numbers[name] for name in labels.classes[1:])]
    numbers = number_table(places)
    names = dict.fromkeys([*source.names, *labels.inherited])
    found = (labels.labelled(each, numbers) or _if_sound(each, source, kind) for each in map(source.sample, names))
    samples = list(filter(None, found))
    if source.by_image and kind == "masks":
        samples = [sample for sample in samples if _tells_its_class(*sample.read_mask())]
    if not samples:
        return unlabelled(source)
    # With the keys of the own labels, a test folder that is labelled like them is read alike.
    keys = {
        key: None if number is None else places[labels.from_own[number]]
        for key, number in (labels.own.legend["numbers"] if labels.own_names else {}).items()
    }
    made = counted(sum(files.has_label(kind, sample.name) for sample in samples), "image")
    notes = [*(labels.own.notes if labels.own_names else ()), f"The studio's {kind} are used for {made}."]
    if guessed := [sample.name for sample in samples if isinstance(sample, Guessed)]:
        notes.append(f"Unchecked labels, taken from a model: {counted(len(guessed), 'image')} ({some(guessed)}).")
    return make_dataset(samples, kind, Legend(legend.classes, legend.numbers | keys), notes)


def _if_sound(sample: Sample, source: Source, kind: LabelKind) -> Sample | None:
    if kind == "classes" or "unlabelled-sound" not in source.choices.readings:
        return None
    return replace(sample, boxes=(), mask_reader=sample.blank_mask if kind == "masks" else None)


def _tells_its_class(mask: np.ndarray, valid: np.ndarray | None) -> bool:
    """A few strokes of background do not make an image sound."""
    return valid is None or bool(mask.any())


def number_table(numbers: Sequence[int | None]) -> np.ndarray:
    """Looks up a new class number for each old one. None, and any beyond the list, become `UNLABELLED`."""
    table = np.full(UNLABELLED + 1, UNLABELLED, np.uint8)
    table[: len(numbers)] = [UNLABELLED if number is None else number for number in numbers]
    return table


def _renumbered(marks: Marks, numbers: np.ndarray) -> Marks:
    if marks.boxes is not None:
        boxes = (Box(int(numbers[box.class_number]), box.start, box.stop) for box in marks.boxes)
        return Marks(boxes=tuple(box for box in boxes if 0 < box.class_number < UNLABELLED))
    if marks.image_class is None or numbers[marks.image_class] == UNLABELLED:
        return Marks()
    return Marks(image_class=int(numbers[marks.image_class]))
