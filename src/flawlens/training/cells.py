"""Classifying the cells of an image as a task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flawlens.blocks import Window
from flawlens.datasets.splits import Piece
from flawlens.evaluation.cells import (
    Cells,
    CellScore,
    choose_cell_thresholds,
    labels_by_cell,
    on_pixels,
    summarise_cells,
)
from flawlens.evaluation.segmentation import score_image
from flawlens.inference.card import ModelCard
from flawlens.inference.decoding import classify
from flawlens.inference.detection import resized
from flawlens.inference.model import Model
from flawlens.inference.normalisation import Normalisation
from flawlens.networks.cells import DETAIL
from flawlens.training import segmentation
from flawlens.training.calibration import HeldOut
from flawlens.training.examples import Example
from flawlens.training.grafting import graft
from flawlens.training.plan import Augmentation, Plan, Settings, merged
from flawlens.training.sampling import NO_AUGMENTATION, Sampler, Source, View, place_crop
from flawlens.training.suggestions import suggested_settings
from flawlens.training.survey import Survey

CONVOLUTIONAL: Settings = {"batch_size": 6, "dice_weight": 0, "transplant": 0.8, "views": 4}
CROP_CELLS, PERCEPTRON_CROP_CELLS = 32, 8
PERCEPTRON_RATE = 1e-3
# Labels may be boxes, which fit a turned or bent flaw only roughly.
UPRIGHT = {"rotation": 0, "elastic": 0, "erasing": 0}
STRONG = {"zoom": 0.8, "shear": 0.15, "transpose": 0.25, "brightness": 0.8, "contrast": 0.5}
MILD = {"shear": 0, "transpose": 0, "brightness": 0.2, "contrast": 0.15}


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
        pixels = resized(source.pixels, self.detail / self.plan.cell)

        def highest(labels: np.ndarray) -> np.ndarray:
            for axis, count in enumerate(pixels.shape[:2]):
                labels = np.maximum.reduceat(labels, np.arange(count) * labels.shape[axis] // count, axis)
            return labels

        valid = None if source.valid is None else highest(source.valid)
        return replace(source, pixels=pixels, mask=highest(source.mask), valid=valid)

    def _crop(self, view: View, strength: Augmentation, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        crop = super()._crop(view, strength, rng)
        if self.flaws and strength is not NO_AUGMENTATION and rng.random() < self.plan.transplant:
            source, anchor = self.flaws[rng.choice(sorted(self.flaws))].draw(rng)
            donor = super()._crop(place_crop(source, anchor, self.plan.crop, strength, rng), strength, rng)
            graft(crop[0], crop[1], donor[0], donor[1] * donor[2], rng)
        return crop

    def batch(self, rng: np.random.Generator, *, augment: bool = True) -> tuple[np.ndarray, ...]:
        images, masks, valid = super().batch(rng, augment=augment)
        return images, *labels_by_cell(masks, valid, self.detail)


def _suggest(found: Survey, examples: Sequence[Example], wish: Plan) -> Settings:
    common = suggested_settings(found) | {"scale": 1, "validation_share": 0.3, "final_share": 0.6}
    if wish.method != "patch-cnn":
        rate = {} if wish.optimizer == "sgd" else {"learning_rate": PERCEPTRON_RATE}
        crops = {"crop": PERCEPTRON_CROP_CELLS * wish.cell, "batch_size": 8, "augmentation": UPRIGHT | MILD}
        return merged(common, rate, crops)
    own = {"crop": CROP_CELLS * wish.cell, "augmentation": UPRIGHT | STRONG}
    beside_a_layer = {"views": 1, "augmentation": {"transpose": 0}} if found.layer_axes else {}
    return merged(common, CONVOLUTIONAL, own, beside_a_layer)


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
