"""The default network: a shortened pretrained encoder under a thin, additive decoder."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from flawlens.networks.layers import Segmenter, convolution, logit_count, projection
from flawlens.networks.pretrained import short_encoder

WIDTHS = (16, 32, 48, 64)
"""Decoder channels at the encoder's strides 2, 4, 8 and 16."""


class Pyramid(Segmenter):
    """The encoder sees the image reduced by `scale`, and `context` cheap levels below it widen the view.

    At any scale the last decoder level reads the full-size image, and each of its cells predicts its own 2x2 pixels.
    The encoder's first `frozen` levels are not trained: they are the dearest, and what they see suits any material.
    Nothing pools over the whole image, so a block gives the same result as the whole.
    """

    def __init__(
        self,
        *,
        channels: int,
        class_count: int,
        dropout: float,
        weights: Path | None,
        scale: int,
        context: int,
        frozen: int,
    ) -> None:
        super().__init__()
        self.scale, self.stride = scale, 16 * scale * 2**context
        self.encoder, feature_widths = short_encoder(len(WIDTHS), channels=channels, weights=weights, frozen=frozen)
        self.dropout = nn.Dropout2d(dropout)
        self.lateral = nn.ModuleList(projection(*pair) for pair in zip(feature_widths, WIDTHS, strict=True))
        fine, wide = WIDTHS[0], WIDTHS[-1]
        detail_levels = scale.bit_length() - 1
        self.detail = nn.ModuleList(
            projection(fine if level else channels, fine, kernel=4, stride=2) for level in range(detail_levels)
        )
        self.context = nn.ModuleList(
            nn.Sequential(convolution(wide, wide, stride=2), convolution(wide, wide)) for _ in range(context)
        )
        widths = (fine,) * detail_levels + WIDTHS + (wide,) * context
        self.narrow = nn.ModuleList(
            nn.Identity() if width == below else nn.Conv2d(below, width, 1, bias=False)
            for width, below in pairwise(widths)
        )
        self.merge = nn.ModuleList(convolution(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(fine, 4 * logit_count(class_count), 3, padding=1)
        with torch.no_grad():
            # The four pixels of a cell start out alike, or the first predictions would be a chequerboard.
            self.head.weight.copy_(self.head.weight[::4].repeat_interleave(4, 0))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        levels: list[torch.Tensor] = []
        for layer in self.detail:
            levels.append(layer(levels[-1] if levels else image))
        reduced = functional.avg_pool2d(image, self.scale) if self.scale > 1 else image
        features = self.encoder.forward_intermediates(reduced, range(len(WIDTHS)), intermediates_only=True)
        levels += [lateral(self.dropout(feature)) for lateral, feature in zip(self.lateral, features, strict=True)]
        for layer in self.context:
            levels.append(layer(levels[-1]))
        merged = levels.pop()
        for level in reversed(range(len(levels))):
            from_below = functional.interpolate(self.narrow[level](merged), scale_factor=2.0)
            merged = self.merge[level](functional.relu(levels[level] + from_below))
        return functional.pixel_shuffle(self.head(merged), 2)
