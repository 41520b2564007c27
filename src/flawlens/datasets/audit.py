"""Read every image and label of a data set once, and collect what would spoil training or flatter a score."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from flawlens.console import progress_bar
from flawlens.datasets.audit_content import Content
from flawlens.datasets.audit_groups import IDENTICAL, Family, find_copies, find_likely_groups
from flawlens.datasets.audit_images import Examined, examine
from flawlens.datasets.catalogue import Catalogue, class_folder, split_of
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.duplicates import find_matches, sharing
from flawlens.datasets.listing import listed_images
from flawlens.datasets.opening import Data, survey
from flawlens.datasets.problems import Problems, counted, some
from flawlens.formats import read
from flawlens.units import format_spacing

_LEAK = "Scores on these images will flatter the model. Move them all to one side."
_SPACING_SPREAD = 1.1


@dataclass(frozen=True, eq=False)
class Audit:
    """`images` are the readable ones, labelled or not. `found` also counts the others."""

    title: str
    dataset: Dataset
    found: int
    images: list[Examined]
    copies: list[Family]
    likely_groups: list[Family]
    problems: Problems
    content: Content = field(default_factory=Content)


def audit(data: Data, *, listings: Sequence[str | Path], labels: str | None) -> Audit:
    """Several `listings` are the sides of a split; otherwise the folders train/, val/ and test/ are."""
    problems = Problems()
    surveyed = survey(data, problems, listing=listings[0] if len(listings) == 1 else None, labels=labels)
    dataset, is_folder = surveyed.dataset, isinstance(data, str | Path)
    root = Path(str(data)) if is_folder else Path()
    if listings[1:]:
        splits = _listed_splits(listings, Catalogue(root, surveyed.names), problems)
    else:
        splits = {name: split_of(name) for name in surveyed.names}
    labelled = {sample.name: sample for sample in dataset.samples}
    samples = [
        labelled.get(name) or Sample(name, root / name, surveyed.groups.get(name, name), partial(read, root / name))
        for name in splits
    ]
    with progress_bar() as progress:
        task = progress.add_task("Reading", total=len(samples))

        def examine_one(sample: Sample) -> Examined:
            progress.advance(task)
            return examine(sample, splits[sample.name])

        images = list(problems.read_each("Unreadable images", examine_one, samples).values())
    matches = find_matches([image.signature for image in images])
    copies = find_copies(images, matches)
    likely_groups = find_likely_groups(images, matches, copies, dataset.classes)
    _warn_of_leaks(images, copies, likely_groups, problems)
    _warn_of_copies(copies, dataset.classes, problems)
    _warn_of_pixels(images, problems)
    _warn_of_forgotten_flaws(images, problems)
    _warn_of_scarce_classes(images, dataset.classes, problems)
    title = str(data) if is_folder else "The arrays"
    return Audit(title, dataset, len(samples), images, copies, likely_groups, problems)


def _listed_splits(listings: Sequence[str | Path], catalogue: Catalogue, problems: Problems) -> dict[str, str | None]:
    splits: dict[str, str | None] = {}
    for listing in map(str, listings):
        for name in listed_images(Path(listing), catalogue, problems):
            if splits.setdefault(name, listing) != listing:
                problems.warn("Duplicates across the split", f"{name} is in {splits[name]} and {listing}. Keep one.")
    return splits


def _warn_of_leaks(images: list[Examined], copies: list[Family], likely: list[Family], problems: Problems) -> None:
    declared = [
        Family([images[number] for number in members], f"the group {images[members[0]].sample.group}")
        for members in sharing(image.sample.group for image in images)
    ]
    for topic, verb, families in (
        ("Duplicates across the split", "are ", copies),
        ("Groups across the split", "are ", declared),
        ("Likely groups across the split", "", likely),
    ):
        for family in families:
            if family.splits[1:]:
                sides = (
                    f"{some(image.name for image in family.images if image.split == split)} in {split}"
                    for split in family.splits
                )
                problems.warn(topic, f"{' and '.join(sides)} {verb}{family.evidence}. {_LEAK}")


def _warn_of_copies(copies: list[Family], classes: Sequence[str], problems: Problems) -> None:
    for family in copies:
        stated = f"{some(family.names)} are {family.evidence}"
        if family.is_grouped and family.evidence != IDENTICAL:  # Neighbouring views of one declared part.
            continue
        if not family.splits[1:]:
            problems.warn("Duplicates", f"{stated}. Training keeps them on one side of its split; one may be enough.")
        labels = {
            ", ".join(classes[number] for number in sorted(image.classes)) or "sound"
            for image in family.images
            if image.is_labelled
        }
        if len(labels) > 1:
            problems.warn(
                "Duplicates with different labels",
                f"{stated}, but are labelled as {' and as '.join(sorted(labels))}. Correct the wrong label.",
            )


def _warn_of_pixels(images: list[Examined], problems: Problems) -> None:
    for image in images:
        if image.is_blank:
            problems.warn(
                "Blank images", f"{image.name} has the same value in every pixel. Take it again, or remove it."
            )
        if not image.is_finite:
            problems.block("Unreadable images", f"{image.name} holds NaN or infinite values. Replace them by numbers.")
    types = Counter(image.pixel_type for image in images)
    if len(types) > 1:
        examples = {image.pixel_type: image.name for image in reversed(images)}
        kinds = (f"{kind} ({counted(count, 'image')}, such as {examples[kind]})" for kind, count in types.most_common())
        remedy = "Save them alike, unless the images to inspect will vary in the same way."
        problems.warn("Mixed images", f"The pixels are {' and '.join(kinds)}. {remedy}")
    sizes = sorted((image.spacing[-1], image.name) for image in images if image.spacing)
    if sizes and sizes[-1][0] > _SPACING_SPREAD * sizes[0][0]:
        finest, coarsest = (f"{format_spacing((size,))} in {name}" for size, name in (sizes[0], sizes[-1]))
        problems.warn(
            "Mixed images",
            f"Pixels measure from {finest} to {coarsest}, so equal flaws differ in size. Keep to one magnification.",
        )


def _warn_of_forgotten_flaws(images: list[Examined], problems: Problems) -> None:
    """Where sound parts have a folder of their own, an empty label among the flawed ones is probably an oversight."""
    folders = defaultdict(list)
    for image in images:
        if image.is_labelled:
            folders[class_folder(image.name)].append(image)
    sound = {folder: [image.name for image in members if image.is_sound] for folder, members in folders.items()}
    if not any(len(sound[folder]) == len(members) for folder, members in folders.items()):
        return
    for folder, names in sound.items():
        if folder and 0 < len(names) < len(folders[folder]) / 2:
            problems.warn(
                "Empty labels among flawed parts",
                f"Most images in {folder} show a flaw, but none is marked in {counted(len(names), 'image')} "
                f"({some(names)}). Mark the flaws, or training takes these parts for sound.",
            )


def _warn_of_scarce_classes(images: list[Examined], classes: Sequence[str], problems: Problems) -> None:
    splits = {image.split for image in images}
    for number, name in enumerate(classes[1:], start=1):
        showing = [image for image in images if number in image.classes]
        if not showing:
            problems.warn("Scarce classes", f"No image shows {name}, so it cannot be learnt. Label some.")
        elif "train" in splits and all(image.split != "train" for image in showing):
            problems.warn("Scarce classes", f"No training image shows {name}, so it cannot be learnt. Label some.")
        elif len(showing) == 1:
            problems.warn(
                "Scarce classes", f"Only {showing[0].name} shows {name}. Label more, so that it can be scored."
            )
