"""Segmentation as a task."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from flawlens.blocks import Block, Window
from flawlens.evaluation.segmentation import score_image, summarise
from flawlens.inference.card import ModelCard
from flawlens.inference.decoding import decode
from flawlens.inference.model import Model
from flawlens.training.calibration import HeldOut, choose_thresholds
from flawlens.training.examples import Example
from flawlens.training.mask_loss import segmentation_loss
from flawlens.training.sampling import Sampler, anchors
from flawlens.training.suggestions import smallest_areas, suggested_settings
from flawlens.training.task import Task

SCORED_SIDE = 256
"""Of a held-out part of a volume, a cube of at most this side is scored, so that large scans take no longer."""


def _hold_out(model: Model, example: Example, window: Window) -> HeldOut:
    scan, inner = example.scan, window
    if len(window) == 3:
        window = _around_a_flaw(example, window)
        seen = _cube([(side.start + side.stop) // 2 for side in window], example.whole)
        scan = replace(scan, pixels=np.asarray(scan.pixels[seen]))
        inner = Block(window, seen).core_in_padded
    found = np.array(model.predict(scan).probabilities[:, *inner])
    valid = None if example.valid is None else example.valid[window]
    return HeldOut(found, example.mask[window], valid, example.scan.spacing)


def _around_a_flaw(example: Example, window: Window) -> Window:
    valid = None if example.valid is None else example.valid[window]
    places = anchors(example.mask[window], valid, np.random.default_rng(0))
    flaw = places[max(places, key=lambda number: number or 0)] if places else np.zeros((1, 3), int)
    return _cube(flaw[len(flaw) // 2] + [side.start for side in window], window)


def _cube(centre: Iterable[int], bounds: Window) -> Window:
    starts = (
        max(min(int(middle) - SCORED_SIDE // 2, side.stop - SCORED_SIDE), side.start)
        for middle, side in zip(centre, bounds, strict=True)
    )
    return tuple(slice(start, min(start + SCORED_SIDE, side.stop)) for start, side in zip(starts, bounds, strict=True))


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
    loss=lambda plan: partial(segmentation_loss, dice_weight=plan.dice_weight, per_crop=plan.dice == "crop"),
    hold_out=_hold_out,
    calibrate=lambda held_out, class_count, groups: choose_thresholds(held_out, class_count),
    score=_score,
)
