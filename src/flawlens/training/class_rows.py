"""Which images a classifier learns from in its time, at what size, and in which fold each is held out."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from flawlens.console import progress_bar, say
from flawlens.datasets.splits import Labelled, split
from flawlens.errors import UsageError
from flawlens.inference.class_tiles import PATCH, exposure
from flawlens.networks.classifier import Classifier
from flawlens.training.class_heads import Table
from flawlens.training.examples import Example
from flawlens.training.glances import Glance, glances, natural_zoom, tile_inputs

if TYPE_CHECKING:
    from flawlens.training.planning import Job

FOLDS = 5
FLIPS = ((-2, -1), (-1,), (-2,))
NEEDED_PER_CLASS = 60
"""Images are reduced only if there is no time for so many of each class. Beyond that, images are left out instead."""
FEWEST_PER_CLASS = 8
"""These are encoded even if that overruns the time."""
MOST_GLANCES = 12_000
HEAD_PATCHES, HEAD_PATCHES_PER_GLANCE = 10_000, 15
"""Fitting the heads takes about as long as encoding so many patches."""


def in_turn(job: "Job") -> list[Example]:
    """Class by class and part by part, so that whatever there is time for is balanced and varied."""
    parts = Counter(number for number, _ in {(each.image_class or 0, each.group) for each in job.examples})
    if scarce := [job.card.classes[number] for number, count in sorted(parts.items()) if count < 2]:
        raise UsageError(
            f"Only one part shows the class {scarce[0]}, so it cannot be both learnt and scored. Add images of "
            f'another, or leave the class out with --labels "{scarce[0]}=ignore".'
        )
    examples = [job.examples[index] for index in np.random.default_rng(job.plan.seed).permutation(len(job.examples))]
    for of_groups in (True, False):
        counts: Counter[object] = Counter()
        turns = {}
        for each in examples:
            counts[key := (each.image_class, of_groups and each.group)] += 1
            turns[each] = counts[key]
        examples.sort(key=turns.__getitem__)
    return examples[:MOST_GLANCES]


def look(
    job: "Job", network: Classifier, examples: list[Example], patch_seconds: float, deadline: float
) -> tuple[float, list[Glance]]:
    """The zoom, and a glance at as many examples as there is time for: at each as it is, and then flipped."""
    counts = Counter(each.image_class for each in examples)
    needed = sum(min(count, NEEDED_PER_CLASS) for count in counts.values())
    pixels = float(np.mean([each.mask.size for each in examples]))
    deadline -= HEAD_PATCHES * patch_seconds
    affordable = max(deadline - time.monotonic(), 0) / patch_seconds / needed - HEAD_PATCHES_PER_GLANCE
    natural = natural_zoom(pixels)
    zoom = job.plan.zoom or round(min(natural, PATCH * math.sqrt(max(0.9 * affordable, 64) / pixels)), 3)
    if zoom < 1 and not job.plan.zoom:
        more = needed * pixels / PATCH**2 * (1 - zoom**2) * patch_seconds / 60
        say(
            f"There is time to see the images only at {zoom:.0%} of their size, which may hide small flaws. "
            f"Their full size needs about {more:.2g} more minute(s)."
        )

    def views() -> Iterator[Iterator[np.ndarray]]:
        flipped = [(each.scan, FLIPS[turn % len(FLIPS)]) for turn, each in enumerate(examples)]
        wanted = [(each.scan, ()) for each in examples] + flipped
        with progress_bar() as bar:
            for done, (scan, flips) in enumerate(bar.track(wanted[:MOST_GLANCES], description="Encoding")):
                fitting = done * HEAD_PATCHES_PER_GLANCE * patch_seconds
                if done >= FEWEST_PER_CLASS * len(counts) and time.monotonic() + fitting > deadline:
                    return
                inputs = tile_inputs(scan, exposure(scan, job.card.normalisation), zoom)
                yield (np.flip(tile, flips).copy() for tile in inputs)

    looked = list(glances(network, views()))
    if len(looked) < len(job.examples):
        say(f"Learning from {len(looked)} of the {len(job.examples)} images, with the rare classes first.")
    return zoom, looked


def tabulate(seen: list[Example], looked: list[Glance], seed: int) -> tuple[tuple[int, ...], Table]:
    """The numbers of the learnt classes, and the glances as rows."""
    learnt, labels = np.unique([each.image_class or 0 for each in seen], return_inverse=True)
    names, groups = np.unique([each.group for each in seen], return_inverse=True)
    dots = [Labelled(each.group, np.full((1, 1), label), None) for each, label in zip(seen, labels, strict=True)]
    folds = np.zeros(len(seen), int)
    divided = split(dots, class_count=len(learnt), share=0, folds=min(FOLDS, len(names)), seed=seed)
    for number, fold in enumerate(divided.folds):
        folds[[piece.index for piece in fold.validation]] = number
    columns: list[Tensor] = [torch.from_numpy(np.resize(column, len(looked))) for column in (labels, groups, folds)]
    averages, peaks = torch.stack([each.averages for each in looked]), torch.stack([each.peaks for each in looked])
    unflipped = torch.arange(len(looked)) < len(seen)
    return tuple(learnt.tolist()), Table(averages, peaks, columns[0], columns[1], columns[2], unflipped, len(learnt))
