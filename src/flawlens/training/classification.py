"""Classification as a task: frozen features, cross-validated heads, and fine-tuning if time is left."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.console import say
from flawlens.datasets.classification import good_classes
from flawlens.errors import UsageError
from flawlens.evaluation.classification import summarise
from flawlens.evaluation.comparison import ImageCall
from flawlens.inference.card import ModelCard
from flawlens.inference.class_tiles import POWERS
from flawlens.inference.classification import Calibration, decide
from flawlens.inference.normalisation import measure_exposure
from flawlens.networks.classifier import FEATURES, Classifier
from flawlens.training import class_heads as heads
from flawlens.training.checkpoint import History
from flawlens.training.class_rows import in_turn, look, tabulate
from flawlens.training.class_tuning import EPOCH_PATCHES, EPOCHS, HELD_FOLD, clearly_better, tune
from flawlens.training.examples import Example
from flawlens.training.export import export
from flawlens.training.glances import seconds_per_patch
from flawlens.training.launch import process_count
from flawlens.training.plan import Plan, Settings
from flawlens.training.survey import Survey
from flawlens.training.task import ImageTask, Trained, WeightFinder
from flawlens.weights import DINO

if TYPE_CHECKING:
    from flawlens.training.planning import Job

EXPORT_PATCHES, EXPORT_SECONDS = 15_000, 4
"""Exporting takes about as long as encoding so many patches, and no less however fast the device."""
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
    if process_count() > 1:
        raise UsageError("A classifier is trained in one process. Run the command without torchrun.")
    plan, network = job.plan, job.start
    assert isinstance(network, Classifier)
    examples = in_turn(job)
    patch_seconds = seconds_per_patch(network.to(device), job.card.normalisation.channels)
    deadline = math.inf if plan.steps else deadline - max(EXPORT_PATCHES * patch_seconds, EXPORT_SECONDS)
    zoom, looked = look(job, network, examples, patch_seconds, deadline)
    seen = examples[: len(looked)]

    learnt, table = tabulate(seen, looked, plan.seed)
    penalty, by_average, loss = heads.best_penalty(table)
    if not table.unflipped.all() and (plain := heads.best_penalty(table.where(table.unflipped)))[2] < 0.8 * loss:
        say("Mirrored images are left out: these classes are told apart by direction.")
        (penalty, by_average, _), table = plain, table.where(table.unflipped)
    held, logits = table.where(table.unflipped), [by_average, heads.peak_logits(table)]
    mix = heads.mixture(held, logits)
    final, scored = heads.calibrated_out_of_fold(held, logits), seen
    network.head = _joined(heads.average_heads(table, [penalty])[0], heads.peak_head(table))
    basis = f"{len(table.folds.unique())}-fold cross-validation over {len(seen)} images"

    histories: list[History] = []
    epoch = len(table.labels) * EPOCH_PATCHES * patch_seconds
    if plan.method == "tuned" and (left := deadline - time.monotonic() - epoch) > EPOCHS[0] * epoch:
        samples = torch.stack([glance.sample for glance in looked[: len(table.labels)]])
        seconds, checkpoint = min(left, EPOCHS[1] * epoch), checkpoints / "0.safetensors"
        branch, tuned, history = tune(network, table, samples, plan, seconds=seconds, checkpoint=checkpoint)
        histories.append(history)
        rows = held.folds == HELD_FOLD
        fold, both = held.where(rows), [mix(logits)[rows], tuned]
        together, alone = heads.mixture(fold, both), heads.mixture(fold, both[:1])
        if clearly_better(fold, together(both), alone(both[:1])):
            network.tuned, mix, final = branch, mix.within(together), together(both)
            scored = [seen[row] for row in np.flatnonzero(rows)]
            basis = f"{len(scored)} of {len(seen)} images, which fine-tuning did not see but the calibration did"
        say(f"Fine-tuning {'helped, and is' if network.tuned else 'did not clearly help, and is not'} in the model.")

    known = Calibration(
        zoom=zoom,
        learnt=learnt,
        good=tuple(number for number in good_classes(job.card.classes, plan.good) if number in learnt),
        mix=tuple(mix.weights.tolist()),
        bias=tuple(mix.bias.tolist()),
        # These images shaped the whitening, so new ones are more surprising, the more so the fewer there were.
        most_surprise=np.quantile([glance.surprise for glance in looked], 0.99) * (1.25 + 10 / len(seen)),
    )
    card = job.card.model_copy(update={"calibration": known.model_dump()})
    apart = ", with each group on one side only" * (len({each.group for each in seen}) < len(seen))
    validation = {
        "basis": f"{basis}{apart}. The same data chose the heads' penalty, which flatters the score slightly.",
        "summary": _scores(card, known, scored, final),
        "steps": [len(history.losses) for history in histories],
        "training_images": len(seen),
    }
    files = export([network], channels=card.normalisation.channels).files
    return Trained(card.model_copy(update={"validation": validation}), files, histories)


def _scores(card: ModelCard, known: Calibration, held_out: Sequence[Example], logits: Tensor) -> dict[str, Any]:
    calls = [
        ImageCall(
            card.classes[each.image_class or 0],
            each.image_class in known.good,
            decide(probabilities, known, card.classes, card.thresholds[0]),
        )
        for each, probabilities in zip(held_out, logits.softmax(1).numpy(), strict=True)
    ]
    return summarise(calls, card, [each.group for each in held_out])


def _joined(average: nn.Linear, peak: nn.Linear) -> nn.Linear:
    """One layer for all heads. A head on an average of patches gives the average of what it makes of each."""
    weights = [*average.weight.split(FEATURES, 1), functional.pad(peak.weight, (0, FEATURES - peak.in_features))]
    return heads.linear(torch.cat(weights), torch.cat([*[average.bias / len(POWERS)] * len(POWERS), peak.bias]))


TASK = ImageTask(_suggest, _build, _learn)
