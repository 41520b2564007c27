"""Classifying the cells of an image as a task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from flawlens.blocks import Window
from flawlens.datasets.splits import Piece
from flawlens.evaluation.cells import Cells, CellScore, choose_cell_thresholds, on_pixels, summarise_cells, touched
from flawlens.evaluation.segmentation import score_image
from flawlens.inference.card import ModelCard
from flawlens.inference.decoding import classify
from flawlens.inference.model import Model
from flawlens.inference.normalisation import Normalisation
from flawlens.networks.cells import DETAIL
from flawlens.training import segmentation
from flawlens.training.calibration import HeldOut
from flawlens.training.examples import Example
from flawlens.training.plan import Augmentation, Plan, Settings
from flawlens.training.sampling import NO_AUGMENTATION, Sampler, Source, View, place_crop
from flawlens.training.suggestions import suggested_settings
from flawlens.training.survey import Survey

CROP_CELLS = {"patch-linear": 8, "patch-mlp": 8, "patch-cnn": 32}
STRETCH = 0.5
RIM = 13
UNLIKE = 1.5
GAINS = (0.5, 1.3)


class CellSampler(Sampler):
    """Crops with `detail` pixels along the side of a cell, and their labels by cell."""

    def __init__(
        self, examples: Sequence[Example], pieces: Sequence[Piece], normalisation: Normalisation, plan: Plan
    ) -> None:
        self.detail = DETAIL if plan.method == "patch-cnn" else plan.cell
        seen = plan.model_copy(update={"crop": plan.crop // plan.cell * self.detail})
        super().__init__(examples, pieces, normalisation, seen)

    def _source(self, example: Example, window: Window, normalisation: Normalisation) -> Source:
        source = super()._source(example, window, normalisation)
        if self.detail == self.plan.cell:
            return source
        size = [max(1, round(length * self.detail / self.plan.cell)) for length in source.mask.shape]
        pixels = cv2.resize(source.pixels.astype(np.float32), size[::-1], interpolation=cv2.INTER_AREA)

        def highest(labels: np.ndarray) -> np.ndarray:
            for axis, count in enumerate(size):
                labels = np.maximum.reduceat(labels, np.arange(count) * labels.shape[axis] // count, axis)
            return labels

        valid = None if source.valid is None else highest(source.valid)
        return replace(source, pixels=pixels, mask=highest(source.mask), valid=valid)

    def _crop(self, view: View, strength: Augmentation, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        crop = super()._crop(view, strength, rng)
        if self.flaws and strength is not NO_AUGMENTATION and rng.random() < self.plan.transplant:
            source, anchor = self.flaws[rng.choice(sorted(self.flaws))].draw(rng)
            donor = super()._crop(place_crop(source, anchor, self.plan.crop, strength, rng), strength, rng)
            graft(crop, donor, rng)
        return crop

    def batch(self, rng: np.random.Generator, *, augment: bool = True) -> tuple[np.ndarray, ...]:
        images, masks, valid = super().batch(rng, augment=augment)
        truth = touched(masks * valid, self.detail)
        return images, truth, ~touched(~valid, self.detail) | (truth > 0)


def graft(crop: tuple[np.ndarray, ...], donor: tuple[np.ndarray, ...], rng: np.random.Generator) -> None:
    """Blend the flaws of one (image, mask, valid) into another, stretched and made paler or stronger."""
    image, mask, valid = crop
    stretch = np.exp(rng.uniform(-STRETCH, STRETCH, 2))
    matrix = np.column_stack([np.diag(stretch), (1 - stretch) * len(mask) / 2])
    warp = partial(cv2.warpAffine, M=matrix, dsize=mask.shape, borderMode=cv2.BORDER_REFLECT)
    pixels, flaws = warp(donor[0]).reshape(image.shape), warp(donor[1] * donor[2], flags=cv2.INTER_NEAREST)
    grown = cv2.dilate(np.sign(flaws), np.ones((RIM, RIM), np.uint8)).astype(np.float32)
    share = cv2.blur(grown, (RIM, RIM))[..., None]
    rim = (share[..., 0] > 0) & (flaws == 0)
    if not rim.any() or mask[rim | (flaws > 0)].any():
        return
    there, here = pixels[rim].mean(0), image[rim].mean(0)
    if np.abs(there - here).max() < UNLIKE:
        image += share * (here + (pixels - there) * rng.uniform(*GAINS) - image)
        np.copyto(mask, flaws, where=flaws > 0)


def _suggest(found: Survey, examples: Sequence[Example], wish: Plan) -> Settings:
    common = suggested_settings(found)
    return common | {"scale": 1, "crop": CROP_CELLS[wish.method] * wish.cell, "batch_size": 8, "views": 4}


def _hold_out(model: Model, example: Example, window: Window) -> tuple[HeldOut, Cells]:
    cell = model.card.plan["cell"]
    piece = segmentation.TASK.hold_out(model, example, tuple(slice(s.start // cell * cell, s.stop) for s in window))
    return piece, Cells.of(piece.probabilities, piece.mask, piece.valid, cell)


def _score(held_out: Sequence[tuple[HeldOut, Cells]], card: ModelCard, groups: Sequence[str]) -> dict[str, Any]:
    cell, scores = card.plan["cell"], []
    for piece, cells in held_out:
        maps = (classify(cells.probabilities, card.thresholds), cells.truth, cells.valid)
        called, truth, valid = (on_pixels(each, cell, piece.mask.shape) for each in maps)
        score = score_image(called, truth, valid, class_count=len(card.classes), spacing=piece.spacing)
        scores.append(CellScore(**vars(score), cells=cells))
    return summarise_cells(scores, card.classes, card.thresholds, cell=cell, groups=groups)


TASK = replace(
    segmentation.TASK,
    suggest=_suggest,
    smallest_areas=lambda found: (1,) * len(found.classes),
    sampler=CellSampler,
    hold_out=_hold_out,
    calibrate=lambda held_out, class_count, groups: choose_cell_thresholds([c for _, c in held_out], class_count),
    score=_score,
)
