"""One optimisation step, for any task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from flawlens.training import ranks
from flawlens.training.launch import rank
from flawlens.training.muon import Muon
from flawlens.training.plan import Plan

Batch = Sequence[np.ndarray]
"""The network's input, then whatever the loss takes after the network's output."""


@dataclass(frozen=True)
class Objective:
    """All that the loop knows of a task."""

    draw: Callable[[np.random.Generator], Batch]
    loss: Callable[..., torch.Tensor]
    validation: Sequence[Batch]

    def loss_on(self, network: torch.nn.Module, batch: Batch) -> torch.Tensor:
        device = next(network.parameters()).device
        image, *targets = (torch.from_numpy(part).to(device) for part in batch)
        return self.loss(network(image), *targets)

    @torch.no_grad()
    def validation_loss(self, network: torch.nn.Module) -> float:
        network.eval()
        losses = [self.loss_on(network, batch).item() for batch in self.validation]
        network.train()
        return float(np.mean(losses))


def make_optimizer(network: torch.nn.Module, plan: Plan) -> torch.optim.Optimizer:
    """A pretrained encoder learns at `plan.encoder_rate` times the rate of the rest."""
    by_role: dict[tuple[float, bool], list[torch.nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            pretrained = plan.pretrained and name.startswith("encoder.")
            # Muon suits kernels that mix many channels and start from nothing.
            mixing = parameter.ndim > 2 and parameter.shape[1] > 4 and not name.startswith("head.")
            role = (plan.encoder_rate if pretrained else 1.0, mixing and not pretrained)
            by_role.setdefault(role, []).append(parameter)
    groups = [{"params": members, "share": share, "orthogonal": muon} for (share, muon), members in by_role.items()]
    if plan.optimizer != "sgd":
        kind = Muon if plan.optimizer == "muon" else torch.optim.AdamW
        return kind(groups, betas=(plan.momentum, 0.99), weight_decay=plan.weight_decay, fused=True)
    return torch.optim.SGD(groups, momentum=plan.momentum, nesterov=plan.nesterov, weight_decay=plan.weight_decay)


def take_step(
    network: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    objective: Objective,
    *,
    rate: float,
    seed: Sequence[int],
) -> float:
    """All randomness comes from `seed`, so a resumed run takes the very steps that an unbroken one would.

    Each process draws its own batch, and all take the step of their mean gradient.
    """
    rng = np.random.Generator(np.random.PCG64(seed).jumped(rank()))
    torch.manual_seed(int(rng.integers(2**63)))
    for group in optimizer.param_groups:
        group["lr"] = rate * group["share"]
    optimizer.zero_grad()
    loss = objective.loss_on(network, objective.draw(rng))
    loss.backward()
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    mean_loss = ranks.average(parameters, loss)
    torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
    optimizer.step()
    return mean_loss
