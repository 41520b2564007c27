"""Take channels or bits away from a trained network, and let the one training loop make up for it."""

import math
from pathlib import Path
from typing import cast

import numpy as np
import torch
import torch_pruning
from torch import nn

from flawlens.errors import UsageError
from flawlens.networks.binary import BinaryConvolution
from flawlens.networks.layers import Network
from flawlens.training.hardware import choose_device, keep_freed_memory
from flawlens.training.planning import Job
from flawlens.training.running import run_job
from flawlens.training.stepping import Objective
from flawlens.training.task import Task, Trained
from flawlens.training.weight_storage import FEWEST_WEIGHTS

RATING_BATCHES = 16
CHANNEL_MULTIPLE = 8
"""Processors work on at least so many channels at once, so fewer are no faster."""


def slimmed(job: Job, *, prune: float | None, binary: bool, checkpoints: Path) -> Trained:
    """`job` is planned to start from the trained network."""
    keep_freed_memory()
    if prune:
        task = cast(Task, job.task)
        sampler = task.sampler(job.examples, job.folds[0].training, job.card.normalisation, job.plan)
        _prune(job.start, prune, Objective(sampler.batch, task.loss(job.plan), []))
    if binary:
        _binarise(job.start)
    return run_job(job, deadline=math.inf, device=choose_device(None), checkpoints=checkpoints)


def _prune(network: Network, share: float, objective: Objective) -> None:
    """Each layer loses the channels whose removal changes the loss least, to first order (Molchanov et al., 2019)."""
    rng, count = np.random.default_rng(0), _weight_count(network)
    batches = [objective.draw(rng) for _ in range(RATING_BATCHES)]
    # The frozen levels take most of the time, so they are pruned and trained too.
    network.requires_grad_(True).eval()
    pruner = torch_pruning.pruner.BasePruner(
        network,
        torch.from_numpy(batches[0][0]),
        torch_pruning.importance.GroupTaylorImportance(),
        pruning_ratio=share,
        ignored_layers=[network.head],
        round_to=CHANNEL_MULTIPLE,
    )
    for batch in batches:
        objective.loss_on(network, batch).backward()
    pruner.step()
    network.zero_grad()
    if _weight_count(network) == count:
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
