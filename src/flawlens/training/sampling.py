"""Batches of crops in which rare flaws and sound areas are in balance."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from flawlens.datasets.splits import Piece
from flawlens.inference.normalisation import Normalisation, Standardiser, standardiser
from flawlens.training.augmentation import erase, random_offsets, vary_appearance
from flawlens.training.examples import Example
from flawlens.training.plan import Augmentation, Plan

ANCHORS = 2000
"""Pixels remembered per class and image, as places to put a crop."""

NO_AUGMENTATION = Augmentation.model_validate(dict.fromkeys(Augmentation.model_fields, 0))


@dataclass(frozen=True, eq=False)
class _Source:
    pixels: np.ndarray
    mask: np.ndarray
    valid: np.ndarray | None
    standardise: Standardiser


class Sampler:
    """Draws only from the given pieces: what lies outside them is never seen, not even as context."""

    def __init__(
        self, examples: Sequence[Example], pieces: Sequence[Piece], normalisation: Normalisation, plan: Plan
    ) -> None:
        self.plan = plan
        self.anywhere: list[tuple[_Source, np.ndarray]] = []
        self.flaws: dict[int, list[tuple[_Source, np.ndarray]]] = {}
        rng = np.random.default_rng(plan.seed)
        for piece in pieces:
            example, window = examples[piece.index], piece.window
            valid = None if example.valid is None else example.valid[window]
            standardise = standardiser(example.scan, normalisation)
            source = _Source(example.scan.pixels[window], example.mask[window], valid, standardise)
            labelled = np.ones(source.mask.shape, bool) if valid is None else valid
            if labelled.any():
                self.anywhere.append((source, _anchors(labelled, rng)))
            for number in range(1, int(source.mask.max()) + 1):
                if (flaw := (source.mask == number) & labelled).any():
                    self.flaws.setdefault(number, []).append((source, _anchors(flaw, rng)))

    def batch(self, rng: np.random.Generator, *, augment: bool = True) -> tuple[np.ndarray, ...]:
        """Images as (n, channels, y, x), then masks and validity as (n, y, x)."""
        strength = self.plan.augmentation if augment else NO_AUGMENTATION
        # Classes take turns, so that each batch holds as many of them as it can.
        turns = rng.permutation(sorted(self.flaws))
        on_flaws = int(self.plan.flaw_share * self.plan.batch_size + rng.random()) if self.flaws else 0
        crops = [
            self._crop(self.flaws[turns[k % len(turns)]] if k < on_flaws else self.anywhere, strength, rng)
            for k in range(self.plan.batch_size)
        ]
        images, masks, valid = (np.stack(part) for part in zip(*crops, strict=True))
        return np.moveaxis(images, -1, 1), masks, valid

    def _crop(
        self, places: list[tuple[_Source, np.ndarray]], strength: Augmentation, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        source, anchors = places[rng.integers(len(places))]
        offsets = random_offsets(self.plan.crop, strength, rng)
        window, coordinates = [], []
        for anchor, along, length in zip(rng.choice(anchors), offsets, source.mask.shape, strict=True):
            reach = float(np.abs(along).max())
            margin = min(0.9 * reach, length / 2)
            centre = round(float(np.clip(anchor + rng.uniform(-0.8, 0.8) * reach, margin, length - margin)))
            # The margin is for the interpolation, and for what is mirrored in at the image's border.
            window.append(slice(max(int(centre - reach) - 2, 0), int(centre + reach) + 3))
            coordinates.append(along + (centre - window[-1].start))
        y, x = coordinates

        def warp(values: np.ndarray, interpolation: int) -> np.ndarray:
            return cv2.remap(values, x, y, interpolation, borderMode=cv2.BORDER_REFLECT)

        image = np.atleast_3d(warp(source.standardise(source.pixels[*window]), cv2.INTER_LINEAR))
        mask = warp(source.mask[*window], cv2.INTER_NEAREST)
        valid = np.ones(mask.shape, bool)
        if source.valid is not None:
            valid = warp(source.valid[*window].view(np.uint8), cv2.INTER_NEAREST).view(bool)
        image = vary_appearance(image, strength, rng)
        erase(image, valid, strength, rng)
        return image, mask, valid


def _anchors(selected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random (y, x) among the selected pixels, without listing them all."""
    per_row = np.count_nonzero(selected, axis=1)
    picks = rng.multinomial(min(ANCHORS, per_row.sum()), per_row / per_row.sum())
    rows = np.flatnonzero(picks)
    columns = [np.flatnonzero(selected[row])[rng.integers(per_row[row], size=picks[row])] for row in rows]
    return np.column_stack([rows.repeat(picks[rows]), np.concatenate(columns)]).astype(np.int32)
