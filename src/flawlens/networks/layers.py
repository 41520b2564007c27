"""Building blocks shared by the networks."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import nn

RAREST_EXPECTED = 0.02
"""Crops are drawn around flaws, so a network meets even the rarest about this often."""


CONVOLUTIONS: dict[int, Any] = {2: nn.Conv2d, 3: nn.Conv3d}
BATCH_NORMS: dict[int, Any] = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


def convolution(inputs: int, outputs: int, *, stride: int = 1, axes: int = 2) -> nn.Sequential:
    layer = CONVOLUTIONS[axes](inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(layer, BATCH_NORMS[axes](outputs), nn.ReLU(True))


def projection(inputs: int, outputs: int, *, kernel: int = 1, stride: int = 1, axes: int = 2) -> nn.Sequential:
    layer = CONVOLUTIONS[axes](inputs, outputs, kernel, stride, (kernel - stride) // 2, bias=False)
    return nn.Sequential(layer, BATCH_NORMS[axes](outputs))


class Network(nn.Module):
    """Takes (n, channels, (z,) y, x), with each side a multiple of `stride`.

    A pretrained part is named `encoder`, and the part that depends on the number of classes `head`.
    """

    stride: int
    axes: Any = 2
    runtime: Literal["onnx", "torch"] = "onnx"
    halo: int | None = None
    """Stated only by a network whose field of view has no end."""
    bytes_per_pixel = 160
    """Working memory at inspection."""
    output_name: str
    free_axes: ClassVar[dict[int, str]]
    """The axes of the published output whose length follows the image's."""

    def publish(self, image: torch.Tensor) -> torch.Tensor:
        """What the exported model gives."""
        raise NotImplementedError

    def spoiled_columns(self, image: torch.Tensor) -> torch.Tensor:
        """The x of every place whose published output is NaN."""
        raise NotImplementedError


class Segmenter(Network):
    """Gives logits on the image's grid: one for a single flaw class, and otherwise one per class, background first."""

    head: Any
    output_name = "probabilities"

    @property
    def free_axes(self) -> dict[int, str]:  # type: ignore[override]
        return spatial_axes(self.axes)

    def publish(self, image: torch.Tensor) -> torch.Tensor:
        logits = self(image)
        return logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)[:, 1:]

    def spoiled_columns(self, image: torch.Tensor) -> torch.Tensor:
        return self(image).isnan().nonzero()[:, -1]

    @torch.no_grad()
    def expect(self, shares: Sequence[float]) -> None:
        """Start from each class's share of the pixels, so that no steps go into learning that flaws are rare."""
        logits = torch.tensor(shares).clamp(min=RAREST_EXPECTED).log()
        logits = logits[1:] - logits[0] if len(shares) == 2 else logits - logits.max()
        self.head.get_parameter("bias").copy_(logits.repeat_interleave(self.head.out_channels // len(logits)))


def spatial_axes(count: int) -> dict[int, str]:
    return dict(enumerate("zyx"[-count:], 2))


def logit_count(class_count: int) -> int:
    return 1 if class_count == 2 else class_count


class Published(nn.Module):
    """The published output, averaged over one or more networks."""

    def __init__(self, networks: Sequence[Network]) -> None:
        super().__init__()
        self.networks: Any = nn.ModuleList(networks)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        outputs = [network.publish(image) for network in self.networks]
        return outputs[0] if len(outputs) == 1 else torch.stack(outputs).mean(0)

    @torch.no_grad()
    def predict(self, batch: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(batch)).contiguous().numpy()
