"""Classification as a task: frozen features, cross-validated heads, and fine-tuning if time is left."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.console import progress_bar, say
from flawlens.datasets.classification import good_classes
from flawlens.datasets.splits import Labelled, split
from flawlens.errors import UsageError
from flawlens.evaluation.classification import summarise
from flawlens.evaluation.comparison import ImageCall
from flawlens.inference.classification import Calibration, decide
from flawlens.inference.normalisation import measure_exposure
from flawlens.inference.tiles import PATCH, POWERS, exposure
from flawlens.networks.classifier import FEATURES, Classifier
from flawlens.training import class_heads as heads
from flawlens.training.checkpoint import History
from flawlens.training.class_heads import Table
from flawlens.training.class_tuning import EPOCH_PATCHES, EPOCHS, HELD_FOLD, clearly_better, tune
from flawlens.training.examples import Example
from flawlens.training.export import export
from flawlens.training.glances import Glance, glances, natural_zoom, seconds_per_patch, tile_inputs
from flawlens.training.launch import process_count
from flawlens.training.plan import Plan, Settings
from flawlens.training.survey import Survey
from flawlens.training.task import ImageTask, Trained, WeightFinder
from flawlens.weights import DINO

if TYPE_CHECKING:
    from flawlens.training.planning import Job

FOLDS = 5
FLIPS = ((-2, -1), (-1,), (-2,))
NEEDED_PER_CLASS = 60
"""Images are reduced only if there is no time for so many of each class. Beyond that, images are left out instead."""
MOST_GLANCES = 12_000
EXPORT_PATCHES, HEAD_PATCHES, HEAD_PATCHES_PER_GLANCE = 25_000, 15_000, 20
"""What follows the encoding takes about as long as encoding so many patches."""
EXPORT_SECONDS = 5
THRESHOLD = 0.6


def _suggest(found: Survey, examples: Sequence[Example], wish: Plan) -> Settings:
    """Exposure is undone, unless brightness is what tells the classes apart."""
    means = np.array([measure_exposure(example.scan).mean for example in examples])
    _, labels, counts = np.unique([each.image_class or 0 for each in examples], return_inverse=True, return_counts=True)
    within = means - (np.bincount(labels, means) / counts)[labels]
    telling = np.mean(within**2 / counts[labels]) < np.mean((means - means.mean()) ** 2 / counts[labels]) / 2
    return {"method": "tuned", "normalise": "fixed" if telling else "scan", "threshold": THRESHOLD}


def _build(plan: Plan, channels: int, class_count: int, find: WeightFinder) -> Classifier:
    torch.manual_seed(plan.seed)
    return Classifier(channels=channels, weights=find(DINO)).eval()


def _learn(job: "Job", *, deadline: float, device: torch.device, checkpoints: Path) -> Trained:
    plan, network = job.plan, job.start
    assert isinstance(network, Classifier)
    examples = _in_turn(job)
    patch_seconds = seconds_per_patch(network.to(device), job.card.normalisation.channels)
    deadline = math.inf if plan.steps else deadline - max(EXPORT_PATCHES * patch_seconds, EXPORT_SECONDS)
    zoom, looked = _look(job, network, examples, patch_seconds, deadline)
    seen = examples[: len(looked)]

    learnt, table = _table(seen, looked, plan.seed)
    penalty, by_average, loss = heads.best_penalty(table)
    if not table.unflipped.all() and (plain := heads.best_penalty(table.where(table.unflipped)))[2] < 0.8 * loss:
        say("Mirrored images are left out: these classes are told apart by direction.")
        (penalty, by_average, _), table = plain, table.where(table.unflipped)
    held, logits = table.where(table.unflipped), [by_average, heads.peak_logits(table)]
    mix = heads.mixture(held, logits)
    final, scored = heads.mixed(mix, logits), seen
    network.head = _joined(*heads.average_heads(table, [penalty]), heads.peak_head(table))
    basis = f"{len(table.folds.unique())}-fold cross-validation over {len(seen)} images"

    histories: list[History] = []
    epoch = len(table.labels) * EPOCH_PATCHES * patch_seconds
    if plan.method == "tuned" and (left := deadline - time.monotonic() - epoch) > EPOCHS[0] * epoch:
        samples = torch.stack([glance.sample for glance in looked[: len(table.labels)]])
        seconds, checkpoint = min(left, EPOCHS[1] * epoch), checkpoints / "0.safetensors"
        branch, tuned, history = tune(network, table, samples, plan, seconds=seconds, checkpoint=checkpoint)
        histories.append(history)
        rows = held.folds == HELD_FOLD
        both = [final[rows], tuned]
        shares = heads.mixture(held.where(rows), both)
        if clearly_better(held.where(rows), heads.mixed(shares, both), final[rows]):
            network.tuned, mix, final = branch, torch.cat([mix * shares[0], shares[1:]]), heads.mixed(shares, both)
            scored = [seen[row] for row in np.flatnonzero(rows)]
            basis = f"{len(scored)} of {len(seen)} images, held out from fine-tuning"
        say(f"Fine-tuning {'helped, and is' if network.tuned else 'did not clearly help, and is not'} in the model.")

    known = Calibration(
        zoom=zoom,
        learnt=learnt,
        good=tuple(number for number in good_classes(job.card.classes, plan.good) if number in learnt),
        mix=tuple(mix.tolist()),
        # These images shaped the whitening, so new ones are more surprising, the more so the fewer there were.
        most_surprise=max(glance.surprise for glance in looked[: len(seen)]) * (1.25 + 10 / len(seen)),
    )
    card = job.card.model_copy(update={"calibration": known.model_dump()})
    calls = [
        ImageCall(
            card.classes[each.image_class or 0],
            each.image_class in known.good,
            decide(probabilities, known, card.classes, card.thresholds[0]),
        )
        for each, probabilities in zip(scored, final.softmax(1).numpy(), strict=True)
    ]
    apart = ", with each group on one side only" * (len({each.group for each in seen}) < len(seen))
    validation = {
        "basis": f"{basis}{apart}. The same data weighed the heads and calibrated them, which flatters it slightly.",
        "summary": summarise(calls, card, [each.group for each in scored]),
        "steps": [len(history.losses) for history in histories],
        "training_images": len(seen),
    }
    files = export([network], channels=card.normalisation.channels).files
    return Trained(card.model_copy(update={"validation": validation}), files, histories)


def _in_turn(job: "Job") -> list[Example]:
    """Class by class and part by part, so that whatever there is time for is balanced and varied."""
    if process_count() > 1:
        raise UsageError("A classifier is trained in one process. Run the command without torchrun.")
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


def _look(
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
                if done >= 2 * len(counts) and time.monotonic() + fitting > deadline:
                    return
                inputs = tile_inputs(scan, exposure(scan, job.card.normalisation), zoom)
                yield (np.flip(tile, flips).copy() for tile in inputs)

    looked = list(glances(network, views()))
    if len(looked) < len(job.examples):
        say(f"Learning from {len(looked)} of the {len(job.examples)} images, with the rare classes first.")
    return zoom, looked


def _table(seen: list[Example], looked: list[Glance], seed: int) -> tuple[tuple[int, ...], Table]:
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


def _joined(average: nn.Linear, peak: nn.Linear) -> nn.Linear:
    """One layer for all heads. A head on an average of patches gives the average of what it makes of each."""
    weights = [*average.weight.split(FEATURES, 1), functional.pad(peak.weight, (0, FEATURES - peak.in_features))]
    return heads.linear(torch.cat(weights), torch.cat([*[average.bias / len(POWERS)] * len(POWERS), peak.bias]))


TASK = ImageTask(_suggest, _build, _learn)
