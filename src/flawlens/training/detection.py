"""Detection as a task."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from flawlens.blocks import Window
from flawlens.datasets import Box
from flawlens.evaluation.boxes import BoxScore, choose_box_thresholds, score_boxes, summarise_boxes
from flawlens.findings import Finding
from flawlens.inference.card import ModelCard
from flawlens.inference.model import Model
from flawlens.training.box_loss import anchor_loss, cell_loss
from flawlens.training.box_sampling import BoxSampler
from flawlens.training.box_suggestions import suggested_for_boxes
from flawlens.training.examples import Example
from flawlens.training.task import Task

Boxed = TypeVar("Boxed", Box, Finding)


def _hold_out(model: Model, example: Example, window: Window) -> BoxScore:
    def within(boxes: Sequence[Boxed]) -> list[Boxed]:
        """Those whose middle is a labelled pixel of the window."""
        middles = [tuple(int((a + b) / 2) for a, b in zip(box.start, box.stop, strict=True)) for box in boxes]
        return [
            box
            for box, middle in zip(boxes, middles, strict=True)
            if all(side.start <= place < side.stop for side, place in zip(window, middle, strict=True))
            and (example.valid is None or example.valid[middle])
        ]

    found = model.inspect(example.scan)
    truth = [Box(int(row[4]), tuple(row[:2]), tuple(row[2:4])) for row in example.boxes.tolist()]
    calls = within([*found.findings, *found.candidates])
    return score_boxes(calls, within(truth), class_count=len(model.classes), spacing=example.scan.spacing)


def _score(held_out: Sequence[BoxScore], card: ModelCard, groups: Sequence[str]) -> dict[str, Any]:
    return summarise_boxes(held_out, card.classes, card.thresholds, groups=groups)


TASK = Task(
    suggest=suggested_for_boxes,
    smallest_areas=lambda found: (1,) * len(found.classes),
    sampler=BoxSampler,
    loss=lambda plan: partial(anchor_loss if plan.method == "retinanet" else cell_loss, gamma=plan.gamma),
    hold_out=_hold_out,
    calibrate=choose_box_thresholds,
    score=_score,
)
