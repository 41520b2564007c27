"""Take channels or bits away from a trained network, and let the one training loop make up for it."""

import math
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import nn

from flawlens.errors import UsageError
from flawlens.networks.binary import BinaryConvolution
from flawlens.networks.layers import Network
from flawlens.training import pruning
from flawlens.training.hardware import choose_device, keep_freed_memory
from flawlens.training.planning import Job
from flawlens.training.running import run_job
from flawlens.training.task import Task, Trained
from flawlens.training.weight_storage import FEWEST_WEIGHTS

PRUNING_BATCHES = 12


def slimmed(job: Job, *, prune: float | None, binary: bool, checkpoints: Path) -> Trained:
    """`job` is planned to start from the trained network."""
    keep_freed_memory()
    if prune:
        _prune(job, prune)
    if binary:
        _binarise(job.start)
    return run_job(job, deadline=math.inf, device=choose_device(None), checkpoints=checkpoints)


def _prune(job: Job, share: float) -> None:
    sampler = cast(Task, job.task).sampler(job.examples, job.folds[0].training, job.card.normalisation, job.plan)
    rng, count = np.random.default_rng(job.plan.seed), _weight_count(job.start)
    pruning.prune(job.start, share, [torch.from_numpy(sampler.batch(rng)[0]) for _ in range(PRUNING_BATCHES)])
    if _weight_count(job.start) == count:
        raise UsageError("This network has no channels that can be pruned. Leave out --prune.")


def _weight_count(network: Network) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _binarise(network: Network) -> None:
    """The head, and layers that see one channel at a time, stay as they are."""
    chosen = [
        (name, layer)
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d | nn.Conv3d) and name.split(".")[0] != "head"
        if layer.groups == 1 and layer.weight.numel() >= FEWEST_WEIGHTS
    ]
    if not chosen:
        raise UsageError("This network has no layer that gains from binary weights. Leave out --binary.")
    for name, layer in chosen:
        network.set_submodule(name, BinaryConvolution(layer))
