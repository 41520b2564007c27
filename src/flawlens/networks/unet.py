"""The two networks of Drass et al., Glass Structures & Engineering, doi:10.1007/s40940-020-00133-7."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

from flawlens.networks.layers import CONVOLUTIONS, Segmenter, convolution, logit_count
from flawlens.networks.pretrained import encoder
from flawlens.weights import ENCODERS

WIDTHS = (16, 32, 64, 128, 256)


def double_convolution(inputs: int, outputs: int, axes: int) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, axes=axes), convolution(outputs, outputs, axes=axes))


class Expansion(nn.Module):
    """The expanding path: a transposed convolution, the skip connection, then two convolutions, per level."""

    def __init__(self, feature_widths: Sequence[int], dropout: float, axes: int = 2) -> None:
        super().__init__()
        *skips, deepest = feature_widths
        widths = WIDTHS[: len(skips)]
        self.dropout = (nn.Dropout2d if axes == 2 else nn.Dropout3d)(dropout)
        transposed = nn.ConvTranspose2d if axes == 2 else nn.ConvTranspose3d
        self.up = nn.ModuleList(transposed(below, width, 2, 2) for width, below in pairwise((*widths, deepest)))
        self.merge = nn.ModuleList(double_convolution(w + skip, w, axes) for w, skip in zip(widths, skips, strict=True))

    def forward(self, features: list[torch.Tensor]) -> torch.Tensor:
        merged = self.dropout(features[-1])
        for level in reversed(range(len(self.up))):
            merged = self.merge[level](torch.cat([self.up[level](merged), features[level]], 1))
        return merged


class UNet(Segmenter):
    """In 3D it has one level fewer, as in Cicek et al., arXiv:1606.06650."""

    def __init__(self, *, channels: int, class_count: int, dropout: float, axes: int = 2) -> None:
        super().__init__()
        widths = WIDTHS if axes == 2 else WIDTHS[:-1]
        self.axes, self.stride = axes, 2 ** (len(widths) - 1)
        self.bytes_per_pixel = 160 if axes == 2 else 500
        self.pool = (nn.MaxPool2d if axes == 2 else nn.MaxPool3d)(2)
        self.contraction = nn.ModuleList(double_convolution(*pair, axes) for pair in pairwise((channels, *widths)))
        self.expansion = Expansion(widths, dropout, axes)
        self.head = CONVOLUTIONS[axes](widths[0], logit_count(class_count), 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = [self.contraction[0](image)]
        for level in list(self.contraction)[1:]:
            features.append(level(self.pool(features[-1])))
        return self.head(self.expansion(features))


class UXception(Segmenter):
    stride = 32

    def __init__(self, *, channels: int, class_count: int, dropout: float, weights: Path | None) -> None:
        super().__init__()
        self.encoder = encoder(ENCODERS["uxception"], channels=channels, weights=weights, features_only=True)
        # Xception's first two convolutions are unpadded, which would shift its features against the image.
        for layer in (self.encoder.body.conv1, self.encoder.body.conv2):
            layer.padding = (1, 1)
        self.expansion = Expansion((channels, *self.encoder.feature_info.channels()), dropout)
        self.head = nn.Conv2d(WIDTHS[0], logit_count(class_count), 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(self.expansion([image, *self.encoder(image)]))
