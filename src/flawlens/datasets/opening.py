"""From a folder, or arrays, to a Dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from flawlens import formats
from flawlens.datasets.catalogue import split_of
from flawlens.datasets.choices import CLASS_FILES, parse_choices
from flawlens.datasets.choosing import read_labels, unlabelled
from flawlens.datasets.dataset import Dataset, Sample
from flawlens.datasets.from_classes import by_largest_class
from flawlens.datasets.from_masks import from_arrays
from flawlens.datasets.from_studio import from_studio, uses_studio
from flawlens.datasets.groups import GROUP_FILES, assign_groups
from flawlens.datasets.layout import read_layout
from flawlens.datasets.legend import BACKGROUND, Legend
from flawlens.datasets.listing import listed_images
from flawlens.datasets.problems import Problems, counted, some
from flawlens.datasets.source import Source
from flawlens.errors import ImageError, UsageError
from flawlens.formats.discovery import is_zarr
from flawlens.scan import Scan

Data = str | Path | Sequence[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Survey:
    """A data set as far as it could be read, and the names of all images chosen, labelled or not."""

    dataset: Dataset
    names: list[str]
    groups: dict[str, str]


def open_dataset(
    data: Data | Dataset,
    *,
    listing: str | Path | None = None,
    labels: str | None = None,
    legend: dict[str, Any] | None = None,
    read: Callable[..., Scan] = formats.read,
    by_image: bool = False,
) -> Dataset:
    """Pair images with their labels and number the classes.

    Parameters
    ----------
    data
        A folder, one unlabelled volume, or (image, mask) pairs of arrays.
    listing
        A text file that names the images, or sub-folders, to use.
    labels
        The text of `--labels`, for labels that could mean two things.
    legend
        A model's stored `Dataset.legend`, to number the classes as its training did.
    read
        `formats.read` with the user's options bound.
    by_image
        Give each image one class: that of its folder or tag, or else the one that covers most of it.

    Raises
    ------
    UsageError
        For the first problem that makes the data unusable. An unreadable image raises only when it is read.
    """
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | Path) and listing is None and _is_volume(path := Path(data), read):
        return Dataset([Sample(path.name, path, path.name, partial(read, path))], (BACKGROUND,), "none")
    problems = Problems()
    dataset = survey(
        data, problems, listing=listing, labels=labels, legend=legend, read=read, by_image=by_image
    ).dataset
    if listing is None:
        _refuse_several_splits(Path(str(data)), [sample.name for sample in dataset.samples])
    problems.raise_first()
    if by_image and dataset.kind in ("masks", "boxes"):
        dataset = by_largest_class(dataset)
    if by_image and not dataset.samples:
        raise UsageError(f"No image is left that has a class. {' '.join(dataset.notes)} Ignore fewer of the labels.")
    for first, *others in problems.by_topic():
        dataset.notes.append(first.message + (f" (`flawlens check` lists {len(others)} more.)" if others else ""))
    return dataset


def survey(
    data: Data,
    problems: Problems,
    *,
    listing: str | Path | None = None,
    labels: str | None = None,
    legend: dict[str, Any] | None = None,
    read: Callable[..., Scan] = formats.read,
    by_image: bool = False,
) -> Survey:
    """Like `open_dataset`, but what is wrong with the files is added to `problems`, and the rest is read."""
    trained = Legend.restore(legend)
    if not isinstance(data, str | Path):
        if listing is not None:
            raise UsageError("A list of images applies to a folder. Pass only the arrays that you want to use.")
        dataset = from_arrays(data, parse_choices(labels, []), trained, read, problems, by_image=by_image)
        return Survey(dataset, [sample.name for sample in dataset.samples], {})

    source = open_source(Path(data), problems, listing=listing, labels=labels, trained=trained, read=read)
    source, names = replace(source, by_image=by_image), source.names
    groups = assign_groups(source.layout.named(*GROUP_FILES), source.layout.catalogue, problems)
    dataset = unlabelled(source)
    with problems.blocking_errors("Labels"):
        dataset = from_studio(source) if uses_studio(source.root) else read_labels(source)

    labelled = {sample.name: sample for sample in dataset.samples}
    if (left_out := [name for name in names if name not in labelled]) and not any(p.blocking for p in problems):
        problems.warn(
            "Not labelled",
            f"Left out as not labelled, which is not the same as sound: {counted(len(left_out), 'image')} "
            f"({some(left_out)})."
            + ("" if dataset.kind == "classes" else " If they are sound, pass --labels unlabelled-sound."),
        )
    names = list(dict.fromkeys([*names, *labelled]))  # A label file may hold its image.
    samples = [replace(labelled[name], group=groups.get(name, name)) for name in names if name in labelled]
    return Survey(replace(dataset, samples=samples), names, groups)


def open_source(
    root: Path,
    problems: Problems,
    *,
    listing: str | Path | None = None,
    labels: str | None = None,
    trained: Legend | None = None,
    read: Callable[..., Scan] = formats.read,
) -> Source:
    layout = read_layout(root)
    if layout.orphans and not layout.catalogue.names:
        raise UsageError(f"{root} holds masks but no images. Put the images in a folder images/ beside the masks.")
    names = layout.catalogue.names if listing is None else listed_images(Path(listing), layout.catalogue, problems)
    return Source(layout, names, parse_choices(labels, layout.named(*CLASS_FILES)), trained, read, problems)


def _is_volume(path: Path, read: Callable[..., Scan]) -> bool:
    try:
        return (path.is_file() or is_zarr(path)) and len(read(path).grid) == 3
    except ImageError as error:
        raise UsageError(f"{path} is not a folder, nor a volume that can be read: {error}") from error


def _refuse_several_splits(root: Path, names: list[str]) -> None:
    examples = {split: name for name in names if (split := split_of(name))}
    if len(examples) > 1:
        folders = [
            next(str(folder) for folder in reversed(PurePosixPath(name).parents) if split_of(f"{folder}/_"))
            for name in examples.values()
        ]
        raise UsageError(
            f"{root} holds {' and '.join(folders)}, which must not be mixed. Give one of these folders or, "
            f"if the labels lie outside it, pass --list with a text file whose one line is {' or '.join(folders)}."
        )
