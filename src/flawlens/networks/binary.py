"""Convolutions with one bit per weight (Rastegari et al., arXiv:1603.05279)."""

from typing import Any

import torch
from torch import nn


class BinaryConvolution(nn.Module):
    """Training moves real `latent` weights, whose signs do the work. Outside training it is the plain `layer`."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.latent = nn.Parameter(layer.weight.detach().clone())
        self.layer = layer
        layer.weight.requires_grad_(False)

    def binary(self) -> torch.Tensor:
        """The signs, times the mean size in each output channel. Gradients pass straight through."""
        latent = self.latent.detach()
        sizes = latent.abs().mean(tuple(range(1, latent.ndim)), keepdim=True)
        return torch.where(latent < 0, -sizes, sizes) + (self.latent - latent)

    @torch.no_grad()
    def train(self, mode: bool = True) -> "BinaryConvolution":
        self.layer.weight.copy_(self.binary())
        return super().train(mode)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if self.training:
            return torch.func.functional_call(self.layer, {"weight": self.binary()}, (maps,))
        return self.layer(maps)
