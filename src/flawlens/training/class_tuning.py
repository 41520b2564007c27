"""Fine-tune the late blocks of a classifier on the tokens that its early blocks gave."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flawlens.inference.class_tiles import PEAK_PATCHES
from flawlens.networks.classifier import Classifier, TunedBranch
from flawlens.networks.dino import EARLY_BLOCKS, LATE_BLOCKS
from flawlens.training.checkpoint import History
from flawlens.training.class_heads import Table, peak_head
from flawlens.training.glances import CONTEXT_PATCHES
from flawlens.training.loop import fit
from flawlens.training.plan import Plan
from flawlens.training.stepping import Batch, Objective

HELD_FOLD = 0
BATCH_SIZE = 16
MOST_VALIDATED = 64
RECIPE = {"optimizer": "adam", "learning_rate": 1e-2, "encoder_rate": 0.01, "warmup": 0.1, "pretrained": True}
EPOCHS = (2, 12)
"""Fewer are not worth starting, and more only learn the images by heart."""
EPOCH_PATCHES = 3 * (PEAK_PATCHES + CONTEXT_PATCHES) * LATE_BLOCKS / (EARLY_BLOCKS + LATE_BLOCKS)
"""A glance costs as much in each epoch as encoding so many patches."""


def tune(
    network: Classifier, table: Table, samples: Tensor, plan: Plan, *, seconds: float, checkpoint: Path
) -> tuple[TunedBranch, Tensor, History]:
    """The branch, and its logits for the unflipped rows of `HELD_FOLD`, which it does not learn from."""
    learning = table.folds != HELD_FOLD
    training, held = table.where(learning), np.flatnonzero(~learning & table.unflipped)
    rows, chances = np.flatnonzero(learning), training.weights.double().numpy()
    device = network.encoder.cls_token.device
    branch = TunedBranch(network.encoder, network.whitening, peak_head(training)).to(device)

    def batch(chosen: np.ndarray) -> Batch:
        return samples[chosen].numpy(), table.labels[chosen].numpy()

    def draw(rng: np.random.Generator) -> Batch:
        return batch(rng.choice(rows, BATCH_SIZE, p=chances / chances.sum()))

    # The rows come class by class in turn, so the first ones are about balanced.
    objective = Objective(draw, functional.cross_entropy, [batch(held[:MOST_VALIDATED])])
    history = fit(branch, objective, plan.model_copy(update=RECIPE), seconds=seconds, checkpoint=checkpoint)
    with torch.no_grad():
        logits = torch.cat([branch(part.to(device)).cpu() for part in samples[held].split(MOST_VALIDATED)])
    return branch.cpu(), logits, history


def clearly_better(held: Table, new: Tensor, old: Tensor) -> bool:
    """Whether the loss falls by more than twice its standard error over the held-out parts."""
    gains = held.groups.unique(return_inverse=True)[1].bincount(held.losses(old) - held.losses(new))
    return len(gains) > 1 and bool(gains.mean() > 2 * gains.std() / len(gains) ** 0.5)
