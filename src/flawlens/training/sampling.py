"""Batches of crops in which rare flaws and sound areas are in balance."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import cv2
import numpy as np

from flawlens.blocks import Window
from flawlens.datasets.splits import Piece
from flawlens.inference.normalisation import Normalisation, Standardiser, standardiser
from flawlens.training.augmentation import erase, random_offsets, vary_appearance
from flawlens.training.examples import Example
from flawlens.training.plan import Augmentation, Plan

ANCHORS = 500
"""Pixels remembered per class and image, as places to put a crop."""

NO_AUGMENTATION = Augmentation.model_validate(dict.fromkeys(Augmentation.model_fields, 0))


@dataclass(frozen=True, eq=False)
class Source:
    """A piece of an example."""

    example: Example
    pixels: np.ndarray
    mask: np.ndarray
    valid: np.ndarray | None
    standardise: Standardiser
    boxes: np.ndarray


class Places:
    """Sources, each with the pixels at which a crop may be put."""

    def __init__(self, members: Sequence[tuple[Source, np.ndarray]], plan: Plan) -> None:
        self.members = members
        examples = [source.example for source, _ in members]
        series = [(example.group, PurePosixPath(example.name).parent, bool(example.origin)) for example in examples]
        sizes = Counter(series)
        # A series of many views shows more than one image does, but not as many times more.
        weights = np.array([sizes[own] ** -0.75 if plan.balance else 1.0 for own in series])
        simulated = np.array([bool(example.origin) for example in examples], bool)
        for side, share in ((simulated, plan.simulated_share), (~simulated, 1 - plan.simulated_share)):
            weights[side] *= share / max(weights[side].sum(), 1e-9)
        self.bounds = np.cumsum(weights)

    def draw(self, rng: np.random.Generator) -> tuple[Source, np.ndarray]:
        source, anchors = self.members[np.searchsorted(self.bounds, rng.random() * self.bounds[-1])]
        return source, rng.choice(anchors)


class Sampler:
    """Draws only from the given pieces: what lies outside them is never seen, not even as context."""

    def __init__(
        self, examples: Sequence[Example], pieces: Sequence[Piece], normalisation: Normalisation, plan: Plan
    ) -> None:
        self.plan = plan
        anywhere, flaws = [], defaultdict(list)
        rng = np.random.default_rng(plan.seed)
        for piece in pieces:
            source = self._source(examples[piece.index], piece.window, normalisation)
            labelled = np.ones(source.mask.shape, bool) if source.valid is None else source.valid
            if labelled.any():
                anywhere.append((source, _anchors(labelled, rng)))
            for number in range(1, int(source.mask.max()) + 1):
                if (flaw := (source.mask == number) & labelled).any():
                    flaws[number].append((source, _anchors(flaw, rng)))
        self.anywhere = Places(anywhere, plan)
        self.flaws = {number: Places(members, plan) for number, members in flaws.items()}

    def _source(self, example: Example, window: Window, normalisation: Normalisation) -> Source:
        valid = None if example.valid is None else example.valid[window]
        standardise = standardiser(example.scan, normalisation)
        return Source(example, example.scan.pixels[window], example.mask[window], valid, standardise, example.boxes)

    def batch(self, rng: np.random.Generator, *, augment: bool = True) -> tuple[np.ndarray, ...]:
        """Images as (n, channels, y, x), then what the loss needs: here, masks and validity as (n, y, x)."""
        strength = self.plan.augmentation if augment else NO_AUGMENTATION
        # Classes take turns, so that each batch holds as many of them as it can.
        turns = rng.permutation(sorted(self.flaws))
        on_flaws = int(self.plan.flaw_share * self.plan.batch_size + rng.random()) if self.flaws else 0
        places = [
            self.flaws[turns[k % len(turns)]] if k < on_flaws else self.anywhere for k in range(self.plan.batch_size)
        ]
        crops = [self._crop(place_crop(*own.draw(rng), self.plan.crop, strength, rng), strength, rng) for own in places]
        images, *targets = (np.stack(part) for part in zip(*crops, strict=True))
        return np.moveaxis(images, -1, 1), *targets

    def _crop(self, view: "View", strength: Augmentation, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        image, valid = vary_appearance(view.image(), strength, rng), view.valid()
        erase(image, valid, strength, rng)
        return image, view.warp(view.source.mask[view.window], cv2.INTER_NEAREST), valid


@dataclass(frozen=True, eq=False)
class View:
    """Where each pixel of a crop lies: at `y` and `x` within `window` of the source."""

    source: Source
    window: Window
    y: np.ndarray
    x: np.ndarray

    def warp(self, values: np.ndarray, interpolation: int, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        return cv2.remap(values, self.x, self.y, interpolation, borderMode=border)

    def image(self, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        return np.atleast_3d(
            self.warp(self.source.standardise(self.source.pixels[self.window]), cv2.INTER_LINEAR, border)
        )

    def valid(self) -> np.ndarray:
        if self.source.valid is None:
            return np.ones(self.y.shape, bool)
        return self.warp(self.source.valid[self.window].view(np.uint8), cv2.INTER_NEAREST).view(bool)


def place_crop(source: Source, anchor: np.ndarray, size: int, strength: Augmentation, rng: np.random.Generator) -> View:
    window, coordinates = [], []
    for place, along, length in zip(anchor, random_offsets(size, strength, rng), source.mask.shape, strict=True):
        reach = float(np.abs(along).max())
        margin = min(0.9 * reach, length / 2)
        centre = round(float(np.clip(place + rng.uniform(-0.8, 0.8) * reach, margin, length - margin)))
        # The margin is for the interpolation, and for what is mirrored in at the image's border.
        window.append(slice(max(int(centre - reach) - 2, 0), int(centre + reach) + 3))
        coordinates.append(along + (centre - window[-1].start))
    return View(source, tuple(window), *coordinates)


def _anchors(selected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random (y, x) among the selected pixels, without listing them all."""
    per_row = np.count_nonzero(selected, axis=1)
    picks = rng.multinomial(min(ANCHORS, per_row.sum()), per_row / per_row.sum())
    rows = np.flatnonzero(picks)
    columns = [np.flatnonzero(selected[row])[rng.integers(per_row[row], size=picks[row])] for row in rows]
    return np.column_stack([rows.repeat(picks[rows]), np.concatenate(columns)]).astype(np.int32)
