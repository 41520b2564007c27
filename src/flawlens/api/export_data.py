"""The images that an export learns from, and the others on which it is checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flawlens.api.evaluate import labelled_for
from flawlens.console import say
from flawlens.datasets import Box, Dataset, Sample
from flawlens.datasets.anomaly import Known
from flawlens.datasets.dataset import Truth
from flawlens.datasets.duplicates import with_duplicates_grouped
from flawlens.datasets.legend import FLAW
from flawlens.datasets.problems import some
from flawlens.errors import UsageError
from flawlens.inference.model import Model
from flawlens.inference.normalisation import standardiser
from flawlens.inference.prediction import require_image
from flawlens.scan import Scan
from flawlens.simulation.blemishes import add_blemishes

CALIBRATION_IMAGES = 32
"""Ranges hardly grow beyond so many, and the other images serve the check better."""


@dataclass(frozen=True, eq=False)
class Opened:
    dataset: Dataset
    source: str
    flaws_are_simulated: bool = False

    @property
    def is_labelled(self) -> bool:
        return self.dataset.kind != "none"

    def only(self, samples: list[Sample]) -> "Opened":
        return replace(self, dataset=replace(self.dataset, samples=samples))


def open_for(model: Model, opener: Callable[..., Dataset], labels: str | None, source: str) -> Opened:
    """Good images alone would neither calibrate an anomaly model for flaws nor show that it still finds them."""
    try:
        dataset = labelled_for(model, opener, labels, source)
    except UsageError:
        if (dataset := opener(labels=labels)).kind != "none":
            raise
    for note in dataset.notes:
        say(note)
    if model.card.task != "anomaly" or any(sample.image_class for sample in dataset.samples):
        return Opened(replace(dataset, notes=[]), source)
    good = [Known(each.name, each.path, each.group, each.read, image_class=0) for each in dataset.samples]
    flawed = [
        Known(f"blemished/{each.name}", None, each.group, partial(_blemished, each, model, seed), None, None, 1, FLAW)
        for seed, each in enumerate(good)
    ]
    return Opened(Dataset([*good, *flawed], model.classes, "classes"), source, flaws_are_simulated=True)


def _blemished(sample: Sample, model: Model, seed: int) -> Scan:
    scan = sample.read()
    require_image(scan)
    standardise = replace(standardiser(scan, model.card.normalisation), channels=scan.channels)
    values = standardise(np.asarray(scan))
    pixels = add_blemishes(np.random.default_rng(seed), values, values)[0] * standardise.scale + standardise.offset
    if scan.dtype.kind != "f":
        pixels = pixels.round().clip(np.iinfo(scan.dtype).min, np.iinfo(scan.dtype).max)
    return replace(scan, pixels=pixels.reshape(scan.shape).astype(scan.dtype), source=None)


def divided(data: Opened, *, for_training: bool) -> tuple[Opened, Opened]:
    """What to learn from and what to check on. Parts are dealt out in turn, so both sides get some of every folder.

    A single part is given for both.
    """
    samples = (with_duplicates_grouped(data.dataset) if for_training else data.dataset).samples
    groups = list(dict.fromkeys(sample.group for sample in samples))
    if len(groups) == 1 and for_training:
        raise UsageError(
            f"{data.source} shows a single part, and an export is not checked on what it was fine-tuned on. "
            "Give other labelled images with --validation."
        )
    if len(groups) == 1:
        return data, data
    apart = min(max(2, math.ceil(len(samples) / CALIBRATION_IMAGES)), len(groups))
    learnt = set(groups) - set(groups[1::3]) if for_training else set(groups[::apart])
    learning = data.only([sample for sample in samples if sample.group in learnt])
    return learning, data.only([sample for sample in samples if sample.group not in learnt])


def require_unseen(checking: Opened, learning: Opened) -> None:
    """An export that was fine-tuned on the images of its check would pass it too easily."""
    learnt = {sample.path.resolve() for sample in learning.dataset.samples if sample.path}
    if both := [sample.name for sample in checking.dataset.samples if sample.path and sample.path.resolve() in learnt]:
        raise UsageError(
            f"--data and --validation share {some(both)}, and an export is not checked on what it was fine-tuned on. "
            "Give other images with --validation, or leave it out."
        )


def for_calibration(data: Opened) -> list[Sample]:
    return data.dataset.samples[:: math.ceil(len(data.dataset.samples) / CALIBRATION_IMAGES)]


def labelled_by(model: Model, dataset: Dataset) -> Dataset:
    """With the model's own results for labels."""

    def mask(sample: Sample) -> Truth:
        return np.asarray(model.inspect(sample.read()).mask), None

    def boxes(sample: Sample) -> tuple[Box, ...]:
        return tuple(Box(box.class_number, box.start, box.stop) for box in model.inspect(sample.read()).findings)

    def image_class(sample: Sample) -> int | None:
        overall = model.inspect(sample.read()).overall
        return overall.class_number if overall else None

    if model.card.task == "classify":
        samples = [replace(each, image_class=image_class(each)) for each in dataset.samples]
        return Dataset(samples, model.classes, "classes")
    if model.card.task == "detect":
        return Dataset([replace(each, boxes=boxes(each)) for each in dataset.samples], model.classes, "boxes")
    return Dataset([replace(each, mask_reader=partial(mask, each)) for each in dataset.samples], model.classes, "masks")
