"""Segmentation as a task."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from flawlens.blocks import Window
from flawlens.evaluation.segmentation import score_image, summarise
from flawlens.inference.card import ModelCard
from flawlens.inference.decoding import decode
from flawlens.inference.model import Model
from flawlens.training.calibration import HeldOut, choose_thresholds
from flawlens.training.examples import Example
from flawlens.training.mask_loss import segmentation_loss
from flawlens.training.sampling import Sampler
from flawlens.training.suggestions import smallest_areas, suggested_settings
from flawlens.training.task import Task


def _hold_out(model: Model, example: Example, window: Window) -> HeldOut:
    found = model.predict(example.scan).probabilities[:, *window].copy()
    valid = None if example.valid is None else example.valid[window]
    return HeldOut(found, example.mask[window], valid, example.scan.spacing)


def _score(held_out: Sequence[HeldOut], card: ModelCard, groups: Sequence[str]) -> dict[str, Any]:
    scores = [
        score_image(
            decode(piece.probabilities, card.thresholds, card.min_areas),
            piece.mask,
            piece.valid,
            class_count=len(card.classes),
            spacing=piece.spacing,
        )
        for piece in held_out
    ]
    return summarise(scores, card.classes, groups=groups)


TASK = Task(
    suggest=lambda found, examples, wish: suggested_settings(found),
    smallest_areas=smallest_areas,
    sampler=Sampler,
    loss=lambda plan: partial(segmentation_loss, dice_weight=plan.dice_weight),
    hold_out=_hold_out,
    calibrate=choose_thresholds,
    score=_score,
)
