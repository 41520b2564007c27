"""Building blocks shared by the networks."""

from collections.abc import Sequence

import torch
from torch import nn

RAREST_EXPECTED = 0.02
"""Crops are drawn around flaws, so a network meets even the rarest about this often."""


def convolution(inputs: int, outputs: int, *, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class Segmenter(nn.Module):
    """Maps (n, channels, y, x), with y and x multiples of `stride`, to logits on the same grid.

    There is one logit for a single flaw class, and otherwise one per class, background first.
    A pretrained part is named `encoder`, and the layer that depends on the number of classes `head`.
    """

    stride: int
    head: nn.Conv2d

    @torch.no_grad()
    def expect(self, shares: Sequence[float]) -> None:
        """Start from each class's share of the pixels, so that no steps go into learning that flaws are rare."""
        logits = torch.tensor(shares).clamp(min=RAREST_EXPECTED).log()
        logits = logits[1:] - logits[0] if len(shares) == 2 else logits - logits.max()
        self.head.get_parameter("bias").copy_(logits.repeat_interleave(self.head.out_channels // len(logits)))


def logit_count(class_count: int) -> int:
    return 1 if class_count == 2 else class_count


class Probabilities(nn.Module):
    """The probability of each flaw class, averaged over one or more networks."""

    def __init__(self, networks: Sequence[Segmenter], class_count: int) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.binary = class_count == 2

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits = [network(image) for network in self.networks]
        maps = [each.sigmoid() if self.binary else each.softmax(1)[:, 1:] for each in logits]
        return maps[0] if len(maps) == 1 else torch.stack(maps).mean(0)
