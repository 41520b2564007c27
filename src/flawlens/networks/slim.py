"""A U-Net for volumes that spends about 2,300 multiply-adds on a voxel, where the usual one spends 57,000."""

import torch
from torch import nn
from torch.nn import functional

from flawlens.networks.layers import Segmenter, convolution, logit_count, projection

HALF, QUARTER, EIGHTH = 16, 32, 64


def _halving(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(*projection(inputs, outputs, kernel=kernel, stride=2, axes=3), nn.ReLU(True))


class Slim(Segmenter):
    """No feature map has full resolution: the head answers for the eight voxels of each cell at once.

    A stride-2 stem with 16 filters loses nothing of those eight, so sheets of one voxel are still resolved.
    """

    axes = 3
    stride = 8
    bytes_per_pixel = 56

    def __init__(self, *, channels: int, class_count: int, dropout: float) -> None:
        super().__init__()
        self.stem = _halving(channels, HALF, 4)
        self.quarter = nn.Sequential(_halving(HALF, QUARTER, 2), convolution(QUARTER, QUARTER, axes=3))
        self.eighth = nn.Sequential(
            _halving(QUARTER, EIGHTH, 2),
            convolution(EIGHTH, EIGHTH, axes=3),
            nn.Dropout3d(dropout),
            projection(EIGHTH, QUARTER, axes=3),
        )
        self.quarter_back = nn.Sequential(convolution(QUARTER, QUARTER, axes=3), projection(QUARTER, HALF, axes=3))
        self.half_back = convolution(HALF, HALF, axes=3)
        self.head = nn.Conv3d(HALF, 8 * logit_count(class_count), 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return _unfolded(self._cells(image))

    def publish(self, image: torch.Tensor) -> torch.Tensor:
        # Directly after the head, runtimes fuse the sigmoid into it, which saves a sixth of the time.
        return _unfolded(self._cells(image).sigmoid()) if self.head.out_channels == 8 else super().publish(image)

    def _cells(self, image: torch.Tensor) -> torch.Tensor:
        half = self.stem(image)
        quarter = self.quarter(half)
        quarter = quarter + functional.interpolate(self.eighth(quarter), scale_factor=2.0)
        half = half + functional.interpolate(self.quarter_back(quarter), scale_factor=2.0)
        return self.head(self.half_back(half))


def _unfolded(cells: torch.Tensor) -> torch.Tensor:
    count, _, depth, height, width = cells.shape
    voxels = cells.reshape(count, -1, 2, 2, 2, depth, height, width).permute(0, 1, 5, 2, 6, 3, 7, 4)
    return voxels.reshape(count, -1, 2 * depth, 2 * height, 2 * width)
