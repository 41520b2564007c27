"""Remove the channels that the others predict best, and give their work to those (He et al., arXiv:1707.06168)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch_pruning
from torch import nn

from flawlens.networks.layers import Network

CHANNEL_MULTIPLE = 8
"""Processors work on at least so many channels at once, so fewer are no faster."""
SAMPLED_PLACES = 4096
RIDGE = 1e-3


def prune(network: Network, share: float, images: Sequence[torch.Tensor]) -> None:
    """torch-pruning knows which layers share a channel. `images` are batches of training crops."""
    frozen = {name for name, parameter in network.named_parameters() if not parameter.requires_grad}
    inputs = _Inputs(network.eval(), images)
    pruner = torch_pruning.pruner.BasePruner(
        network.requires_grad_(True),
        images[0],
        inputs.ranks,
        pruning_ratio=share,
        ignored_layers=[network.head],
        round_to=CHANNEL_MULTIPLE,
    )
    for group in pruner.step(interactive=True):
        for layer, channels in inputs.readers(group):
            inputs.hand_over(layer, channels)
        group.prune()
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name not in frozen)


class _Inputs:
    """The mean and covariance of what each convolution that mixes channels is given."""

    @torch.no_grad()
    def __init__(self, network: Network, images: Sequence[torch.Tensor]) -> None:
        moments: dict[nn.Module, Any] = defaultdict(float)

        def note(layer: nn.Module, arguments: tuple[torch.Tensor]) -> None:
            rows = arguments[0].movedim(1, -1).flatten(0, -2)
            rows = nn.functional.pad(rows[torch.randint(len(rows), (SAMPLED_PLACES,))].double(), (1, 0), value=1)
            moments[layer] += rows.T @ rows

        mixing = (each for each in network.modules() if isinstance(each, nn.Conv2d | nn.Conv3d) and each.groups == 1)
        hooks = [layer.register_forward_pre_hook(note) for layer in mixing]
        for batch in images:
            network(batch)
        for hook in hooks:
            hook.remove()
        self.means, self.covariances = {}, {}
        for layer, sums in moments.items():
            self.means[layer] = mean = sums[0, 1:] / sums[0, 0]
            covariance = sums[1:, 1:] / sums[0, 0] - mean.outer(mean)
            self.covariances[layer] = covariance + torch.eye(len(mean)) * (RIDGE * covariance.diag().mean() + 1e-9)

    def readers(self, group: Any) -> Iterator[tuple[Any, list[int]]]:
        for dependency, channels in group:
            if dependency.target.module in self.means and dependency.handler.__name__ == "prune_in_channels":
                yield dependency.target.module, list(channels)

    @torch.no_grad()
    def ranks(self, group: Any) -> torch.Tensor | None:
        """The order in which channels would go, each time the one whose loss changes its readers' outputs least."""
        readers = []
        for layer, channels in self.readers(group):
            weights, covariance = layer.weight.flatten(2).transpose(1, 2).double(), self.covariances[layer]
            spread = (weights @ covariance * weights).sum((1, 2), keepdim=True).sqrt() + 1e-9
            readers.append(((weights / spread).flatten(0, 1) / len(weights) ** 0.5, covariance.inverse(), channels))
        if not readers:
            return None
        ranks = torch.full((len(group[0].idxs),), torch.inf)
        for rank in range(len(ranks)):
            costs = torch.stack([(w.square().sum(0) / precision.diag())[own] for w, precision, own in readers]).sum(0)
            ranks[least := int(costs.masked_fill(ranks.isfinite(), torch.inf).argmin())] = rank
            for weights, precision, own in readers:
                regression = precision[own[least]] / precision[own[least], own[least]]
                for matrix in (weights, precision):
                    matrix.addr_(matrix[:, own[least]].clone(), regression, alpha=-1)
        return ranks

    @torch.no_grad()
    def hand_over(self, layer: Any, lost: list[int]) -> None:
        """Make the layer read, in place of the `lost` channels, their least-squares estimate from the others."""
        mean, covariance = self.means[layer], self.covariances[layer]
        kept = sorted(set(range(len(mean))) - set(lost))
        self.means[layer], self.covariances[layer] = mean[kept], covariance[kept][:, kept]
        slopes = torch.linalg.solve(self.covariances[layer], covariance[kept][:, lost])
        weights, offsets = layer.weight[:, lost].double(), mean[lost] - mean[kept] @ slopes
        layer.weight[:, kept] += torch.einsum("ol...,kl->ok...", weights, slopes).float()
        bias = weights.flatten(2).sum(2) @ offsets + (0 if layer.bias is None else layer.bias)
        layer.bias = nn.Parameter(bias.float())
