"""Networks that classify the square cells of an image."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from flawlens.networks.detector import MIRRORS
from flawlens.networks.layers import Segmenter, logit_count
from flawlens.networks.pyramid import Pyramid

HIDDEN_UNITS = 512
DETAIL = 4
"""Pixels along a cell's side, as the convolutional network sees it."""


class CellClassifier(Segmenter):
    """Gives logits per cell, and publishes each cell's probabilities on all its pixels."""

    cell: int

    def publish(self, image: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(self.cell_probabilities(image), scale_factor=float(self.cell))

    def cell_probabilities(self, image: torch.Tensor) -> torch.Tensor:
        return super().publish(image)

    def spoiled_columns(self, image: torch.Tensor) -> torch.Tensor:
        return self.publish(image).isnan().nonzero()[:, -1]


class Perceptron(CellClassifier):
    """Sees nothing but the pixels of the cell itself, through one `hidden` layer or none."""

    bytes_per_pixel = 48

    def __init__(self, *, channels: int, class_count: int, dropout: float, cell: int, hidden: bool) -> None:
        super().__init__()
        self.cell = self.stride = cell
        self.hidden = nn.Sequential()
        if hidden:
            self.hidden.extend([nn.Conv2d(channels, HIDDEN_UNITS, cell, cell), nn.ReLU(True)])
            self.bytes_per_pixel += 4 * HIDDEN_UNITS // cell**2
        self.dropout = nn.Dropout(dropout)
        inputs, side = (HIDDEN_UNITS, 1) if hidden else (channels, cell)
        self.head = nn.Conv2d(inputs, logit_count(class_count), side, side)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(self.dropout(self.hidden(image)))


class CellPyramid(CellClassifier, Pyramid):
    """The default segmenter on an image reduced to `DETAIL` pixels a cell, so that it sees far around each.

    Training gives it reduced images. The published network reduces them itself, and averages `views` mirror images.
    """

    reduction: torch.Tensor

    def __init__(
        self,
        *,
        channels: int,
        class_count: int,
        dropout: float,
        weights: Path | None,
        context: int,
        frozen: int,
        cell: int,
        views: int,
    ) -> None:
        super().__init__(
            channels=channels,
            class_count=class_count,
            dropout=dropout,
            weights=weights,
            scale=1,
            context=context,
            frozen=frozen,
        )
        self.cell, self.views, self.stride = cell, views, self.stride // DETAIL * cell
        self.bytes_per_pixel = Perceptron.bytes_per_pixel + Pyramid.bytes_per_pixel * views * DETAIL**2 // cell**2
        # The share that each pixel of a cell has in each reduced one. Pooling would need a whole ratio of the two.
        shares = torch.eye(DETAIL).repeat_interleave(cell, 1).view(DETAIL, cell, DETAIL).sum(2) / cell
        kernels = torch.kron(shares, shares).view(-1, 1, cell, cell)
        self.register_buffer("reduction", kernels.repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(super().forward(image), DETAIL)

    def reduced(self, image: torch.Tensor) -> torch.Tensor:
        means = functional.conv2d(image, self.reduction, stride=self.cell, groups=len(self.reduction) // DETAIL**2)
        return functional.pixel_shuffle(means, DETAIL)

    def cell_probabilities(self, image: torch.Tensor) -> torch.Tensor:
        image, mirrors = self.reduced(image), MIRRORS[: self.views - 1]
        maps = super().cell_probabilities(torch.cat([image, *(image.flip(axes) for axes in mirrors)]))
        first, *others = maps.chunk(self.views)
        return sum((other.flip(axes) for other, axes in zip(others, mirrors, strict=True)), first) / self.views
