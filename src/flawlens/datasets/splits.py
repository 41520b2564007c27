"""Divide labelled images into training and validation, so that no pixel, and if possible no part, is in both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawlens.blocks import Window
from flawlens.errors import UsageError

FEWEST_IMAGES_TO_HOLD_OUT = 8
TRIALS = 500
SLAB_PIXELS = 2**25


@dataclass(frozen=True)
class Piece:
    """A window of the image with this index."""

    index: int
    window: Window


@dataclass(frozen=True)
class Fold:
    training: list[Piece]
    validation: list[Piece]


@dataclass(frozen=True)
class Split:
    """`basis` says in words what a validation score rests on."""

    folds: list[Fold]
    basis: str


@dataclass(frozen=True, eq=False)
class Labelled:
    """What a split needs to know of one image."""

    group: str
    mask: np.ndarray
    valid: np.ndarray | None

    @property
    def whole(self) -> Window:
        return tuple(slice(0, length) for length in self.mask.shape)

    def class_areas(self, class_count: int, window: Window | None = None) -> np.ndarray:
        mask, areas = self.mask[window or self.whole], np.zeros(class_count, int)
        for slab in slabs(mask.shape):
            labelled = True if self.valid is None else self.valid[window or self.whole][slab]
            areas += [np.count_nonzero((mask[slab] == number) & labelled) for number in range(class_count)]
        return areas


def slabs(shape: Sequence[int]) -> list[slice]:
    """Stretches of the first axis that are small enough to work on in memory."""
    step = max(SLAB_PIXELS // max(math.prod(shape[1:]), 1), 1)
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def split(images: Sequence[Labelled], *, class_count: int, share: float, folds: int, seed: int) -> Split:
    """With one fold, about `share` of the data is held out. With more, each part of it is held out once."""
    groups = sorted({image.group for image in images})
    rng = np.random.default_rng(seed)
    if len(groups) >= max(folds, 2) and (folds > 1 or len(images) >= FEWEST_IMAGES_TO_HOLD_OUT):
        by_group = _split_groups(images, groups, class_count, share, folds, rng)
        if by_group:
            return by_group
    return _split_strips(images, class_count, share, folds, rng)


def _imbalance(held_out: np.ndarray, total: np.ndarray, share: float) -> float:
    """How far each class's held-out share is from the wish. A class must keep some pixels for training."""
    shares = held_out[total > 0] / total[total > 0]
    return float(np.abs(shares - share).sum() + (shares == 0).sum() + 1000 * (shares == 1).sum())


def _split_groups(
    images: Sequence[Labelled], groups: list[str], class_count: int, share: float, folds: int, rng: np.random.Generator
) -> Split | None:
    number_of = {group: number for number, group in enumerate(groups)}
    members = np.array([number_of[image.group] for image in images])
    areas = np.zeros((len(groups), class_count))
    # The square root keeps one huge flaw from outweighing many images with small ones.
    np.add.at(areas, members, np.sqrt([image.class_areas(class_count) for image in images]))

    def draw() -> list[np.ndarray]:
        order = rng.permutation(len(groups))
        return np.array_split(order, folds) if folds > 1 else [order[: max(1, round(share * len(groups)))]]

    def cost(parts: list[np.ndarray]) -> float:
        return sum(_imbalance(areas[part].sum(0), areas.sum(0), share if folds == 1 else 1 / folds) for part in parts)

    parts = min((draw() for _ in range(TRIALS)), key=cost)
    if folds == 1 and cost(parts) >= 1000:
        return None
    pieces = [Piece(index, image.whole) for index, image in enumerate(images)]
    held = [np.isin(members, part) for part in parts]
    result = [Fold([p for p in pieces if not out[p.index]], [p for p in pieces if out[p.index]]) for out in held]
    apart = ", with each group on one side only" if len(groups) < len(images) else ""
    if folds > 1:
        return Split(result, f"{folds}-fold cross-validation over {len(images)} images{apart}")
    return Split(result, f"{held[0].sum()} of {len(images)} images, held out from training{apart}")


def _split_strips(
    images: Sequence[Labelled], class_count: int, share: float, folds: int, rng: np.random.Generator
) -> Split:
    def strip(index: int, axis: int, start: float, stop: float) -> Piece:
        window, length = list(images[index].whole), images[index].mask.shape[axis]
        window[axis] = slice(round(start * length), round(stop * length))
        return Piece(index, tuple(window))

    # An option is an axis and, per fold, the stretch of it that is held out.
    either_end = [[(0.0, share)], [(1 - share, 1.0)]]
    turns = [[(k / folds, (k + 1) / folds) for k in range(folds)]] if folds > 1 else either_end
    options = [(axis, spans) for axis in range(images[0].mask.ndim) for spans in turns]
    areas = np.array([
        [[image.class_areas(class_count, strip(i, axis, *span).window) for span in spans] for axis, spans in options]
        for i, image in enumerate(images)
    ])  # fmt: skip
    total = np.sum([image.class_areas(class_count) for image in images], 0)

    def cost(choice: np.ndarray) -> float:
        chosen = areas[np.arange(len(images)), choice]
        wish = share if folds == 1 else 1 / folds
        # Each image should give its share too, or a band along it would be held out whole, or not at all.
        within = np.abs(chosen[..., 1:].sum((1, 2)) * (folds == 1) - wish * whole_flaws) / np.maximum(whole_flaws, 1)
        return sum(_imbalance(held, total, wish) for held in chosen.sum(0)) + float(within.mean())

    whole_flaws = np.array([image.class_areas(class_count)[1:].sum() for image in images])
    choice = min(rng.integers(len(options), size=(TRIALS, len(images))), key=cost)
    result = [Fold([], []) for _ in range(folds)]
    for index, option in enumerate(choice):
        axis, spans = options[option]
        for fold, (start, stop) in zip(result, spans, strict=True):
            fold.validation.append(strip(index, axis, start, stop))
            fold.training.extend(strip(index, axis, *rest) for rest in ((0, start), (stop, 1)) if rest[0] < rest[1])
    if any(side.start == side.stop for fold in result for p in fold.training + fold.validation for side in p.window):
        raise UsageError("The images are too small to set a part of each aside for validation. Give larger images.")
    held = f"{folds} strips of each" if folds > 1 else f"a strip of {share:.0%} of each"
    return Split(
        result,
        f"{held} of the {len(images)} image(s), held out from training, because there are too few to hold out whole "
        "ones. Strips resemble the rest of their image, so expect a lower score on new specimens",
    )
