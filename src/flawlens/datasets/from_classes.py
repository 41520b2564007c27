"""Data sets with one class for each whole image, from folder names, a table or tags."""

import math
from dataclasses import replace

import numpy as np

from flawlens.datasets.catalogue import fold
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.problems import some
from flawlens.datasets.source import Source, make_dataset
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

    def largest(sample: Sample) -> int:
        if sample.boxes is None:
            areas = np.bincount(sample.read_mask()[0].ravel())
        else:
            sizes = [math.prod(np.subtract(box.stop, box.start)) for box in sample.boxes]
            areas = np.bincount(np.array([box.class_number for box in sample.boxes], int), sizes)
        return 1 + int(areas[1:].argmax()) if areas[1:].any() else 0

    samples = [replace(sample, image_class=largest(sample)) for sample in dataset.samples]
    note = "Each image has the class that covers most of it."
    return replace(dataset, samples=samples, kind="classes", notes=[*dataset.notes, note])
