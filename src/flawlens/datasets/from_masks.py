"""Data sets whose labels are mask files or mask arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from flawlens.datasets.catalogue import IMAGE_FOLDER, LABEL_FOLDER
from flawlens.datasets.choices import Choices
from flawlens.datasets.dataset import Dataset, Sample, Truth
from flawlens.datasets.layout import in_folder
from flawlens.datasets.legend import BACKGROUND, FLAW, Legend
from flawlens.datasets.mapping import Mapping, decide_mapping
from flawlens.datasets.paint import FEW, Census, Paint, read_paint, take_census
from flawlens.datasets.problems import Problems, some
from flawlens.datasets.source import Source, class_folder, grid_of, make_dataset, size_text
from flawlens.errors import UsageError
from flawlens.formats.masks import read_orientation, upright
from flawlens.scan import Scan


@dataclass(frozen=True, eq=False)
class _Pair:
    sample: Sample
    mask: Path | np.ndarray

    @property
    def where(self) -> str:
        return str(self.mask) if isinstance(self.mask, Path) else f"The mask of {self.sample.name}"


@dataclass(frozen=True, eq=False)
class _Surveyed:
    """`turn` is the photo's EXIF code where the mask was painted on its pixels as stored."""

    census: Census
    turn: int
    could_be_turned: bool


def from_arrays(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]],
    choices: Choices,
    trained: Legend | None,
    read: Callable[..., Scan],
    problems: Problems,
) -> Dataset:
    if not len(pairs) or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise UsageError("The data must be a folder, or a list of (image, mask) pairs of arrays.")
    paired = [
        _Pair(Sample(name := f"array {number}", None, name, partial(read, image)), np.asarray(mask))
        for number, (image, mask) in enumerate(pairs)
    ]
    return _map_masks(paired, choices, trained, "the arrays", problems)[0]


def from_masks(source: Source) -> Dataset:
    layout, choices = source.layout, source.choices
    _report_unpaired(source)
    names = [name for name in source.names if len(layout.masks.get(name, ())) == 1]
    pairs = [_Pair(source.sample(name), source.root / layout.masks[name][0]) for name in names]
    in_folders = all(map(class_folder, names))
    per_folder = "per-folder" in choices.readings
    if per_folder and not in_folders:
        raise UsageError(
            f"--labels per-folder needs every image of {source.root} to be in a folder named for its class."
        )
    per_folder |= bool(in_folders and source.trained and source.trained.per_folder and not choices.readings)

    if per_folder:
        binary = replace(choices, names=(), readings=frozenset({"one-class"}))
        dataset, flawed = _map_masks(pairs, binary, _as_one_class(source.trained), source.root, source.problems)
        dataset = _class_per_folder(dataset, flawed, source)
    else:
        dataset, flawed = _map_masks(pairs, choices, source.trained, source.root, source.problems)
        folders = dict.fromkeys(map(class_folder, flawed))
        if in_folders and len(folders) > 1 and len(dataset.classes) == 2 and not source.trained:
            dataset.notes.append(
                f"The flaws in {some(folders)} count as one class. For a class per folder, pass --labels per-folder."
            )
    return dataset


def _report_unpaired(source: Source) -> None:
    layout, root, problems = source.layout, source.root, source.problems
    apart = any(in_folder(mask, LABEL_FOLDER) for mask in (*layout.orphans, *(m[0] for m in layout.masks.values())))
    has_image_folder = any(in_folder(name, IMAGE_FOLDER) for name in layout.masks)
    for name in source.names:
        masks = layout.masks.get(name, [])
        if masks[1:]:
            problems.block(
                "Unpaired files", f"{root / name} has several masks: {some(masks)}. Keep one, with all classes."
            )
        elif (
            not masks
            and apart
            and not source.is_declared_sound(name)
            and (in_folder(name, IMAGE_FOLDER) or not has_image_folder)
        ):
            problems.block(
                "Unpaired files",
                f"{root / name} has no mask. Add {Path(name).stem}.png to the masks (blank if the part is sound), "
                "or move the image away.",
            )
    for mask, images in layout.orphans.items():
        if set(images) & set(source.names) if images else source.whole:
            cause = f"fits several images: {some(images)}. Rename them" if images else "has no image. Add the image"
            problems.block("Unpaired files", f"{root / mask} {cause}, or move the mask away.")


def _map_masks(
    pairs: list[_Pair], choices: Choices, trained: Legend | None, where: object, problems: Problems
) -> tuple[Dataset, list[str]]:
    """The data set, and the names of the images that have flaws."""
    surveyed = problems.read_each("Masks that cannot be used", _survey, pairs)
    if not surveyed:
        problems.raise_first()
        raise UsageError(f"None of the images chosen in {where} has a mask. Choose labelled images.")
    mapping = decide_mapping({pair.where: found.census for pair, found in surveyed.items()}, choices, trained, where)
    samples = [
        replace(pair.sample, mask_reader=partial(_read_mask, pair, found.turn, mapping))
        for pair, found in surveyed.items()
    ]
    shares = {pair: mapping.flaw_share(found.census) for pair, found in surveyed.items()}
    typical = np.median(list(shares.values()))
    for pair, found in surveyed.items():
        if shares[pair] > 0.9 and typical < 0.25:
            problems.warn(
                "Masks that may be inverted",
                f"{pair.where} marks {shares[pair]:.0%} of its image as flaw, unlike the others. Invert it if that is wrong.",
            )
        if found.could_be_turned:
            problems.warn(
                "Turned photos",
                f"{pair.sample.path} has a rotation tag and its mask has none. The mask is taken to be painted on the "
                "upright photo; look at the overlay of `flawlens check`.",
            )
    lifted = any(found.census.lifted for found in surveyed.values())
    notes = [f"{'Masks, painted over the photos' if lifted else 'Masks'}: {mapping.describe()}."]
    if turned := [pair.sample.name for pair, found in surveyed.items() if found.turn != 1]:
        notes.append(f"The masks of {some(turned)} are turned upright with their photos.")
    if not any(shares.values()) and not trained:
        problems.block(
            "Classes",
            f"The masks of {where} mark no flaw at all, so there is only one class. Paint the flaws, or add flawed parts.",
        )
    return make_dataset(samples, "masks", mapping.legend, notes), [
        p.sample.name for p, share in shares.items() if share
    ]


def _survey(pair: _Pair) -> _Surveyed:
    sample = replace(pair.sample, read=cache(pair.sample.read))
    grid = grid_of(sample)
    paint = read_paint(pair.mask, sample.read, pair.where) if grid else _without_photo(pair)
    census = take_census(paint)
    if len(census.codes) > FEW and census.flat.sum() < 0.1 * census.pixels.sum():
        raise UsageError(
            f"{pair.where} looks like a photo, not a mask. Save the labels in flat colours, or move it away."
        )
    tag = read_orientation(sample.path) if grid and sample.path and paint.orientation == 1 else 1
    if grid is None or paint.codes.shape == grid:
        return _Surveyed(census, 1, tag != 1 and upright(paint.codes, tag).shape == grid)
    if upright(paint.codes, tag).shape == grid:
        return _Surveyed(census, tag, False)
    raise UsageError(
        f"{pair.where} is {size_text(paint.codes.shape)} pixels, but {sample.path or 'its image'} is {size_text(grid)}. "
        "Save the mask at the size of its image."
    )


def _without_photo(pair: _Pair) -> Paint:
    return read_paint(pair.mask, lambda: Scan(np.empty((0, 0))), pair.where)


def _read_mask(pair: _Pair, turn: int, mapping: Mapping) -> Truth:
    mask, valid = mapping.apply(read_paint(pair.mask, pair.sample.read, pair.where))
    return upright(mask, turn), None if valid is None else upright(valid, turn)


def _as_one_class(trained: Legend | None) -> Legend | None:
    return trained and Legend((BACKGROUND, FLAW), {key: n and 1 for key, n in trained.numbers.items()})


def _class_per_folder(dataset: Dataset, flawed: list[str], source: Source) -> Dataset:
    by_folder = source.number(dict.fromkeys(str(class_folder(name)) for name in flawed))
    samples = [
        replace(
            sample, mask_reader=partial(_renumber, sample, by_folder.numbers.get(str(class_folder(sample.name)), 0))
        )
        for sample in dataset.samples
    ]
    legend = Legend(by_folder.classes, by_folder.numbers | dataset.legend["numbers"], per_folder=True)
    return make_dataset(
        samples, "masks", legend, [*dataset.notes, "A flaw's class is the folder that its image is in."]
    )


def _renumber(sample: Sample, number: int | None) -> Truth:
    mask, valid = sample.read_mask()
    if number is None:
        return np.zeros_like(mask), (mask == 0) & (True if valid is None else valid)
    return mask * np.uint8(number), valid
