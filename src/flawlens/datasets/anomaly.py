"""The images of an anomaly model: good ones to learn from, and good and flawed ones to be scored on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from flawlens.datasets.catalogue import IMAGE_FOLDER, fold
from flawlens.datasets.classification import Opener, good_classes
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.groups import read_groups
from flawlens.datasets.legend import BACKGROUND, FLAW, Legend
from flawlens.datasets.problems import counted, some
from flawlens.datasets.source import SOUND_NAMES
from flawlens.errors import UsageError

CLASSES = ("good", "anomaly")
ANY_FLAW = Legend((BACKGROUND, FLAW), {}).stored()


@dataclass(frozen=True, eq=False)
class Known(Sample):
    """`image_class` is 0 for a good image and 1 for a flawed one, whose own class is `class_name`."""

    class_name: str = CLASSES[0]


def for_training(opener: Opener, settings: Mapping[str, Any]) -> Dataset:
    """The legend keeps the name that good images went by, so that `evaluate` knows them."""
    dataset, named = _with_groups_above(opener(by_image=True)), settings.get("good")
    good = {0, *good_classes(dataset.classes, named)}
    samples = [replace(sample, image_class=0) for sample in dataset.samples if (sample.image_class or 0) in good]
    if not samples:
        raise UsageError(
            f"None of the classes {some(dataset.classes[1:], 10)} is known to be good, and an anomaly model learns "
            "from good images only. Name their class with `--good NAME`; if all are good, pass `--labels other=good`."
        )
    notes = list(dataset.notes)
    if left_out := len(dataset.samples) - len(samples):
        notes.append(f"Learning from {counted(len(samples), 'good image')}; {left_out} flawed are left out.")
    folder = None if left_out else _folder(samples[0])
    name = named or (folder and folder.name) or CLASSES[0]
    return Dataset(samples, CLASSES, "classes", Legend(CLASSES, {name: 0}).stored(), notes)


def for_scoring(opener: Opener, classes: tuple[str, ...], legend: dict[str, Any]) -> Dataset:
    dataset, (named,) = _with_groups_above(opener(by_image=True)), legend["numbers"]
    good = {*good_classes(dataset.classes, None), *good_classes(dataset.classes, named)}
    folder, notes = _folder(dataset.samples[0]), list(dataset.notes)
    if dataset.kind == "none" and not (folder and fold(folder.name) in (*SOUND_NAMES, fold(named))):
        raise UsageError(
            f"{folder} has no labels to score this model against. Sort its images into a folder good/ and one or more "
            "others, or give them masks."
        )
    masks = {sample.name: sample.mask_reader for sample in dataset.samples}
    if dataset.kind == "classes" and not any(masks.values()):
        try:
            masks = {sample.name: sample.mask_reader for sample in opener(legend=ANY_FLAW).samples}
        except UsageError as error:
            notes.append(f"Pixels are not scored. {error}")

    def known(sample: Sample) -> Known:
        number = 0 if (sample.image_class or 0) in good else sample.image_class or 0
        own: dict[str, Any] = {"image_class": min(number, 1), "mask_reader": masks.get(sample.name)}
        return Known(**vars(sample) | own, class_name=dataset.classes[number] if number else classes[0])

    samples: list[Sample] = list(map(known, dataset.samples))
    if all(sample.image_class for sample in samples):
        notes.append("No image counts as good. If a class is, say so with `--labels NAME=good`.")
    return Dataset(samples, classes, "classes", legend, notes)


def _root(sample: Sample) -> Path | None:
    """The folder that the user gave."""
    return sample.path and sample.path.absolute().parents[len(PurePosixPath(sample.name).parts) - 1].resolve()


def _folder(sample: Sample) -> Path | None:
    """The same, unless its name only says that it holds images."""
    root = _root(sample)
    return root and (root.parent if IMAGE_FOLDER.fullmatch(root.name) else root)


def _with_groups_above(dataset: Dataset) -> Dataset:
    """The folder of good images is often one class of a data set, whose groups.csv lies beside it."""
    root, folder = _root(dataset.samples[0]), _folder(dataset.samples[0])
    if not root or not folder or any(sample.group != sample.name for sample in dataset.samples):
        return dataset
    for above in dict.fromkeys((root.parent, folder.parent)):
        try:
            groups, prefix = read_groups(above), root.relative_to(above)
        except (UsageError, OSError) as error:
            return replace(dataset, notes=[*dataset.notes, f"No groups are taken from {above}. {error}"])
        own = [groups.get((prefix / sample.name).as_posix()) for sample in dataset.samples]
        if any(own):
            samples = [replace(s, group=group or s.group) for s, group in zip(dataset.samples, own, strict=True)]
            return replace(dataset, samples=samples, notes=[*dataset.notes, f"The groups are those of {above}."])
    return dataset
