"""Local contrast normalisation, for flaws that are a few grey levels deep on a strong gradient."""

import torch
from torch import nn
from torch.nn import functional

QUIETEST = 0.004
"""The least noise assumed, in deviations of the whole image. Without it a saturated area would have none."""

MIXING = ((0.3, 0.3, 0.25), (0.3, 0.3, 0.0), (0.45, 0.15, -0.25))
"""Red, green and blue from fine detail, coarse detail and grey value: a pretrained encoder sees most in luminance."""


class LocalContrast(nn.Module):
    """Grey (n, 1, y, x) to three channels. Detail is given in units of the local noise, and compressed at edges."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mixing", torch.tensor(MIXING)[..., None, None], persistent=False)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        smooth = _box(image, 3)
        noise = _blur((image - smooth).abs(), 8) + QUIETEST
        fine, coarse = (image + smooth) / 2 - _blur(image, 2), smooth - _blur(image, 8)
        parts = torch.cat([_compress(fine / noise), _compress(coarse / noise / 2), image], 1)
        return functional.conv2d(parts, self.get_buffer("mixing")).contiguous(memory_format=torch.channels_last)


def _box(image: torch.Tensor, side: int) -> torch.Tensor:
    return functional.avg_pool2d(image, side, 1, side // 2, count_include_pad=False)


def _blur(image: torch.Tensor, step: int) -> torch.Tensor:
    """Nearly a Gaussian of 1.7 `step` pixels, computed on a reduced image."""
    small = _box(_box(functional.avg_pool2d(image, step), 5), 3)
    return functional.interpolate(small, scale_factor=float(step), mode="bilinear")


def _compress(values: torch.Tensor) -> torch.Tensor:
    return values / (1 + values.abs() / 4).sqrt()
