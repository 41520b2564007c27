"""Batches of crops in which rare flaws and sound areas are in balance."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np

from flawlens.blocks import Window
from flawlens.datasets.splits import Piece, slabs
from flawlens.inference.normalisation import Normalisation, Standardiser, standardiser
from flawlens.training.augmentation import erase, random_offsets, turn_depth, vary_appearance
from flawlens.training.cutouts import cut_out
from flawlens.training.edge_weights import edge_weights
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
        source, places = self.members[np.searchsorted(self.bounds, rng.random() * self.bounds[-1])]
        return source, rng.choice(places)


class Sampler:
    """Draws only from the given pieces: what lies outside them is never seen, not even as context."""

    def __init__(
        self, examples: Sequence[Example], pieces: Sequence[Piece], normalisation: Normalisation, plan: Plan
    ) -> None:
        self.plan = plan
        anywhere: list[tuple[Source, np.ndarray]] = []
        flaws: dict[int, list[tuple[Source, np.ndarray]]] = defaultdict(list)
        rng = np.random.default_rng(plan.seed)
        for piece in pieces:
            source = self._source(examples[piece.index], piece.window, normalisation)
            for number, places in anchors(source.mask, source.valid, rng).items():
                (flaws[number] if number else anywhere).append((source, places))
        self.anywhere = Places(anywhere, plan)
        self.flaws = {number: Places(members, plan) for number, members in flaws.items()}

    def _source(self, example: Example, window: Window, normalisation: Normalisation) -> Source:
        valid = None if example.valid is None else example.valid[window]
        standardise = example.standardise or standardiser(example.scan, normalisation)
        return Source(
            example, cut_out(example.scan.pixels, window), example.mask[window], valid, standardise, example.boxes
        )

    def batch(self, rng: np.random.Generator, *, augment: bool = True) -> tuple[np.ndarray, ...]:
        """Images as (n, channels, (z,) y, x), then what the loss needs: here, masks and the weights of pixels."""
        strength = self.plan.augmentation if augment else NO_AUGMENTATION
        # Classes take turns, so that each batch holds as many of them as it can.
        turns = rng.permutation(sorted(self.flaws))
        on_flaws = int(self.plan.flaw_share * self.plan.batch_size + rng.random()) if self.flaws else 0
        places = [
            self.flaws[turns[k % len(turns)]] if k < on_flaws else self.anywhere for k in range(self.plan.batch_size)
        ]
        # What a thin volume lacks is mirrored in, unless its slices must keep their order.
        place = partial(place_crop, beyond="symmetric" if self.plan.flip_z else "edge")
        crops = [self._crop(place(*own.draw(rng), self.plan.crop, strength, rng), strength, rng) for own in places]
        if augment and self.plan.axes == 3:
            crops = [turn_depth(crop, self.plan, rng) for crop in crops]
        images, *targets = (np.stack(part) for part in zip(*crops, strict=True))
        return np.moveaxis(images, -1, 1), *targets

    def _crop(self, view: "View", strength: Augmentation, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        image, valid = vary_appearance(view.image(), strength, rng), view.valid()
        erase(image, valid, strength, rng)
        mask = view.warp(view.source.mask[view.window], cv2.INTER_NEAREST)
        return image, mask, valid * edge_weights(mask, self.plan.edge_weight) if self.plan.edge_weight else valid


@dataclass(frozen=True, eq=False)
class View:
    """Where each pixel of a crop lies: at `y` and `x` within `window` of the source, in a volume on the slices `z`."""

    source: Source
    window: Window
    y: np.ndarray
    x: np.ndarray
    z: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.y.shape if self.z is None else (len(self.z), *self.y.shape)

    def warp(self, values: np.ndarray, interpolation: int, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        remap = partial(cv2.remap, map1=self.x, map2=self.y, interpolation=interpolation, borderMode=border)
        return remap(values) if self.z is None else np.stack([remap(values[index]) for index in self.z])

    def image(self) -> np.ndarray:
        values = self.source.standardise(self.source.pixels[self.window])
        return self.warp(values, cv2.INTER_LINEAR).reshape(*self.shape, -1)

    def valid(self) -> np.ndarray:
        if self.source.valid is None:
            return np.ones(self.shape, bool)
        return self.warp(self.source.valid[self.window].view(np.uint8), cv2.INTER_NEAREST).view(bool)


def place_crop(
    source: Source,
    anchor: np.ndarray,
    size: int,
    strength: Augmentation,
    rng: np.random.Generator,
    beyond: Any = "symmetric",
) -> View:
    window, coordinates = [], []
    offsets = random_offsets(size, strength, rng)
    for place, along, length in zip(anchor[-2:], offsets, source.mask.shape[-2:], strict=True):
        reach = float(np.abs(along).max())
        margin = min(0.9 * reach, length / 2)
        centre = round(float(np.clip(place + rng.uniform(-0.8, 0.8) * reach, margin, length - margin)))
        # The margin is for the interpolation, and for what is mirrored in at the image's border.
        window.append(slice(max(int(centre - reach) - 2, 0), int(centre + reach) + 3))
        coordinates.append(along + (centre - window[-1].start))
    if len(anchor) == 2:
        return View(source, tuple(window), *coordinates)
    depth = min(size, len(source.mask))
    first = int(np.clip(anchor[0] - rng.uniform(0.1, 0.9) * size, 0, len(source.mask) - depth))
    slices = np.pad(np.arange(depth), (0, size - depth), beyond)
    return View(source, (slice(first, first + depth), *window), coordinates[0], coordinates[1], slices)


def anchors(mask: np.ndarray, valid: np.ndarray | None, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Random labelled pixels of each flaw class that occurs, and under 0 of any class. Reads a slab at a time."""
    found = defaultdict(list)
    for slab in slabs(mask.shape):
        part = mask[slab]
        labelled = np.ones(part.shape, bool) if valid is None else valid[slab]
        for number in range(int(part.max()) + 1):
            if (selected := (part == number) & labelled if number else labelled).any():
                places = _among(selected, rng)
                places[:, 0] += slab.start
                found[number].append(places)
    return {number: np.concatenate(parts) for number, parts in found.items()}


def _among(selected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random places among the selected pixels, without listing them all."""
    lines = selected.reshape(len(selected), -1)
    per_row = np.count_nonzero(lines, axis=1)
    picks = rng.multinomial(min(ANCHORS, per_row.sum()), per_row / per_row.sum())
    rows = np.flatnonzero(picks)
    within = np.concatenate([np.flatnonzero(lines[row])[rng.integers(per_row[row], size=picks[row])] for row in rows])
    return np.column_stack([rows.repeat(picks[rows]), *np.unravel_index(within, selected.shape[1:])]).astype(np.int32)
