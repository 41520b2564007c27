"""The images of a classifier, each with one class."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flawlens.datasets.catalogue import fold
from flawlens.datasets.dataset import Dataset
from flawlens.datasets.problems import some
from flawlens.datasets.source import SOUND_NAMES
from flawlens.errors import UsageError

Opener = Callable[..., Dataset]


def for_training(opener: Opener, settings: Mapping[str, Any]) -> Dataset:
    dataset = opener(by_image=True)
    shown = sorted({sample.image_class or 0 for sample in dataset.samples})
    if len(shown) < 2:
        raise UsageError(
            "Sorting needs images of at least two classes. Put each class in a folder of its own, or learn from "
            "good parts alone with `--task anomaly`."
        )
    names = [dataset.classes[number] for number in shown]
    if (named := settings.get("good")) and fold(named) not in map(fold, names):
        raise UsageError(f"--good {named} names no class. Choose from: {some(names, 20)}.")
    good = [dataset.classes[number] for number in good_classes(dataset.classes, named) if number in shown]
    if len(good) == len(shown):
        raise UsageError(f"All classes count as good: {some(good)}. Name the one that is with `--good CLASS`.")
    dataset.notes.append(
        f"Accepted: {' and '.join(good)}. Every other class is rejected."
        if good
        else "No class is named good or ok, so images are sorted, not accepted or rejected. `--good CLASS` names one."
    )
    return dataset


def for_scoring(opener: Opener, classes: Sequence[str], legend: dict[str, Any]) -> Dataset:
    dataset = opener(legend=legend, by_image=True)
    if dataset.kind != "classes":
        raise UsageError(
            "The images have no classes to score this model against. Give the folder that holds a folder for each "
            f"class: {some(classes[1:], 10)}."
        )
    return dataset


def good_classes(classes: Sequence[str], named: str | None) -> list[int]:
    """Unless one is `named`, those with a good name, and the background, which is an image without flaws."""
    names = [fold(named)] if named else [classes[0], *SOUND_NAMES]
    return [number for number, name in enumerate(classes) if fold(name) in names]
