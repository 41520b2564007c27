"""Data sets whose labels are mask files or mask arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from flawlens import formats
from flawlens.datasets.catalogue import IMAGE_FOLDER, LABEL_FOLDER, class_folder
from flawlens.datasets.choices import Choices
from flawlens.datasets.dataset import Dataset, Sample, Truth
from flawlens.datasets.large_masks import is_large, large_census, read_large
from flawlens.datasets.layout import in_folder
from flawlens.datasets.legend import BACKGROUND, FLAW, Legend
from flawlens.datasets.lifting import lift
from flawlens.datasets.mapping import Mapping, decide_mapping
from flawlens.datasets.paint import FEW, Census, read_paint, take_census
from flawlens.datasets.problems import Problems, some
from flawlens.datasets.source import Source, grid_of, make_dataset, no_flaws, size_text
from flawlens.errors import ImageError, UsageError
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
    grid: tuple[int, ...]
    turn: int
    could_be_turned: bool


def from_arrays(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]],
    choices: Choices,
    trained: Legend | None,
    read: Callable[..., Scan],
    problems: Problems,
    *,
    by_image: bool,
) -> Dataset:
    pairs = list(pairs)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise UsageError("The data must be a folder, or a list of (image, mask) pairs of arrays.")
    paired = [
        _Pair(Sample(name := f"array {number}", None, name, partial(read, image)), np.asarray(mask))
        for number, (image, mask) in enumerate(pairs)
    ]
    dataset, flawed = _map_masks(paired, choices, trained, "the arrays", problems)
    if not (flawed or trained or by_image):
        problems.block("Classes", no_flaws("the arrays"))
    return dataset


def from_masks(source: Source) -> Dataset:
    layout, choices = source.layout, source.choices
    _report_unpaired(source)
    names = [name for name in source.names if len(layout.masks.get(name, ())) == 1]
    pairs = [_Pair(source.sample(name), source.root / layout.masks[name][0]) for name in names]
    in_folders = all(map(class_folder, names))
    if "per-folder" in choices.readings and not in_folders:
        raise UsageError(f"--labels per-folder needs each image of {source.root} in a folder named for its class.")
    trained = source.trained
    trained_per_folder = trained and any(key.endswith("/") for key in trained.numbers)
    if "per-folder" in choices.readings or (trained_per_folder and in_folders):
        return _class_per_folder(pairs, source)
    if trained and trained_per_folder:
        trained = Legend(trained.classes, {})  # Its mask values said only where a flaw is, not of which class.
    dataset, flawed = _map_masks(pairs, choices, trained, source.root, source.problems)
    if not (flawed or trained or source.by_image):
        source.problems.block("Classes", no_flaws(source.root))
    folders = dict.fromkeys(map(class_folder, flawed))
    if in_folders and len(folders) > 1 and len(dataset.classes) == 2 and not trained and not choices.readings:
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
                f"{root / name} has no mask. Add {Path(name).stem}.png to the masks or move the image away. "
                "If images without a mask are sound, pass --labels unlabelled-sound.",
            )
    for mask, images in layout.orphans.items():
        if set(images) & set(source.names) if images else source.whole:
            cause = f"fits several images: {some(images)}. Rename them" if images else "has no image. Add the image"
            problems.block("Unpaired files", f"{root / mask} {cause}, or move the mask away.")


def _map_masks(
    pairs: list[_Pair], choices: Choices, trained: Legend | None, where: object, problems: Problems
) -> tuple[Dataset, list[str]]:
    """The data set, and the names of the images that have flaws."""
    results = problems.read_each("Masks that cannot be used", _survey, pairs)
    surveyed = {pair: found for pair, found in results.items() if found}
    if not surveyed:
        problems.raise_first()
        for pair in results:
            pair.sample.read()  # Raises what is wrong with the image.
        raise UsageError(f"None of the images chosen in {where} has a mask. Choose labelled images.")
    mapping = decide_mapping({pair.where: found.census for pair, found in surveyed.items()}, choices, trained, where)
    samples = [
        replace(pair.sample, mask_reader=partial(_read_mask, pair, found, mapping) if found else pair.sample.blank_mask)
        for pair, found in results.items()
    ]
    shares = {pair: mapping.flaw_share(found.census) for pair, found in surveyed.items()}
    _report_doubts(surveyed, shares, problems)
    flawed = [pair.sample.name for pair, share in shares.items() if share]
    lifted = any(found.census.lifted for found in surveyed.values())
    notes = [f"{'Masks, painted over the photos' if lifted else 'Masks'}: {mapping.describe()}."]
    if turned := [pair.sample.name for pair, found in surveyed.items() if found.turn != 1]:
        notes.append(f"The masks of {some(turned)} are turned upright with their photos.")
    return make_dataset(samples, "masks", mapping.legend, notes), flawed


def _report_doubts(surveyed: dict[_Pair, _Surveyed], shares: dict[_Pair, float], problems: Problems) -> None:
    typical = np.median(list(shares.values()))
    for pair, found in surveyed.items():
        if shares[pair] > 0.9 and typical < 0.25:
            problems.warn(
                "Masks that may be inverted",
                f"{pair.where} marks {shares[pair]:.0%} of its image as flaw, unlike the others. "
                "Invert it if that is wrong.",
            )
        if found.could_be_turned:
            problems.warn(
                "Turned photos",
                f"{pair.sample.path} has a rotation tag and its mask has none. The mask is taken to be painted on the "
                "upright photo; look at the overlay of `flawlens check`.",
            )


def _survey(pair: _Pair) -> _Surveyed | None:
    """None when the image cannot be read."""
    sample = replace(pair.sample, read=cache(pair.sample.read))
    if (grid := grid_of(sample)) is None:
        return None
    if is_large(pair.mask, grid):
        if (own := formats.read(pair.mask).grid) != grid:
            raise _other_size(pair, own, grid)
        return _Surveyed(large_census(Path(pair.where)), grid, 1, False)
    try:
        paint = lift(read_paint(pair.mask, len(grid), pair.where), sample.read)
    except ImageError:
        if grid_of(replace(sample, path=None)):  # The image decodes, so the fault is the mask's.
            raise
        return None
    census = take_census(paint)
    if len(census.codes) > FEW and census.flat.sum() < 0.1 * census.pixels.sum():
        raise UsageError(
            f"{pair.where} looks like a photo, not a mask. Save the labels in flat colours, or move it away."
        )
    tag = read_orientation(sample.path) if sample.path and paint.orientation == 1 else 1
    fits_turned = tag != 1 and upright(paint.codes, tag).shape == grid
    if paint.codes.shape == grid:
        return _Surveyed(census, grid, 1, fits_turned and not paint.lifted)
    if fits_turned:
        return _Surveyed(census, grid, tag, False)
    raise _other_size(pair, paint.codes.shape, grid)


def _other_size(pair: _Pair, shape: tuple[int, ...], grid: tuple[int, ...]) -> UsageError:
    return UsageError(
        f"{pair.where} is {size_text(shape)} pixels, but {pair.sample.path or 'its image'} is "
        f"{size_text(grid)}. Save the mask at the size of its image."
    )


def _read_mask(pair: _Pair, found: _Surveyed, mapping: Mapping) -> Truth:
    if is_large(pair.mask, found.grid):
        return read_large(Path(pair.where), found.grid, mapping)
    paint = read_paint(pair.mask, len(found.grid), pair.where)
    mask, valid = mapping.apply(lift(paint, pair.sample.read) if found.census.lifted else paint)
    return upright(mask, found.turn), None if valid is None else upright(valid, found.turn)


def _class_per_folder(pairs: list[_Pair], source: Source) -> Dataset:
    """The masks say where the flaws are, and the folders of which class."""
    trained, choices = source.trained, replace(source.choices, names=(), readings=frozenset({"one-class"}))
    one_class = trained and Legend((BACKGROUND, FLAW), {key: n and 1 for key, n in trained.numbers.items()})
    dataset, flawed = _map_masks(pairs, choices, one_class, source.root, source.problems)
    if trained:
        folders = {key[:-1]: number for key, number in trained.numbers.items() if key.endswith("/")}
        source = replace(source, trained=Legend(trained.classes, folders))
    by_folder = source.number(dict.fromkeys(str(class_folder(name)) for name in flawed))
    samples = [
        replace(
            sample, mask_reader=partial(_renumber, sample, by_folder.numbers.get(str(class_folder(sample.name)), 0))
        )
        for sample in dataset.samples
    ]
    numbers = dataset.legend["numbers"] | {f"{folder}/": number for folder, number in by_folder.numbers.items()}
    note = f"A flaw's class is the folder that its image is in: {', '.join(by_folder.classes[1:])}."
    return make_dataset(samples, "masks", Legend(by_folder.classes, numbers), [*dataset.notes, note])


def _renumber(sample: Sample, number: int | None) -> Truth:
    mask, valid = sample.read_mask()
    if number is None:
        return np.zeros_like(mask), (mask == 0) & (True if valid is None else valid)
    return mask * np.uint8(number), valid
