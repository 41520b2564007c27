"""Data sets with one class for each whole image, from folder names, a table or tags."""

import math
from dataclasses import replace

import numpy as np

from flawlens.datasets.catalogue import fold
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.problems import counted, some
from flawlens.datasets.source import Source, grid_of, make_dataset
from flawlens.errors import ImageError
from flawlens.formats.discovery import natural_key
from flawlens.formats.labels.annotation import class_name


def from_classes(tags: dict[str, list[str]], title: str, source: Source) -> Dataset:
    """`tags` holds the class names given to each image."""
    tags = {name: list(map(class_name, given)) for name, given in tags.items()}
    for name, given in tags.items():
        if len(set(map(fold, given))) > 1:
            source.problems.block("Labels given twice", f"{name} has several classes: {some(given)}. Keep one.")
    labels = {name: given[0] for name, given in tags.items() if given}
    legend = source.number(sorted(set(labels.values()), key=natural_key), declared=source.choices.names)
    samples = [
        replace(source.sample(name), image_class=legend.numbers[label])
        for name, label in labels.items()
        if legend.numbers[label] is not None
    ]
    return make_dataset(
        samples, "classes", legend, [f"A class per image, from {title}: {', '.join(legend.classes[1:])}."]
    )


def by_largest_class(dataset: Dataset) -> Dataset:
    """An image gets the class whose masks or boxes cover most of it, and the background if it has none."""
    samples = [replace(each, image_class=number) for each in dataset.samples if (number := _largest(each)) is not None]
    notes = [*dataset.notes, "Each image has the class that covers most of it."]
    if unknown := len(dataset.samples) - len(samples):
        notes.append(f"Left out: {counted(unknown, 'image')} with no flaw marked and some pixels not labelled.")
    return replace(dataset, samples=samples, kind="classes", notes=notes)


def _largest(sample: Sample) -> int | None:
    """None where a flaw may lie in what is not labelled, as one of an ignored class does."""
    valid = None
    if sample.mask_reader is None:
        boxes = sample.read_boxes()
        sizes = [math.prod(np.subtract(box.stop, box.start)) for box in boxes]
        areas = np.bincount(np.array([box.class_number for box in boxes], int), sizes)
    else:
        try:
            mask, valid = sample.read_mask()
        except ImageError:
            if grid_of(sample):
                raise
            return 0  # An unreadable image is reported when it is used.
        areas = np.bincount(mask.ravel())
    if areas[1:].any():
        return 1 + int(areas[1:].argmax())
    return 0 if valid is None or valid.all() else None
