"""Local contrast normalisation, for flaws that are a few grey levels deep on a strong gradient."""

import torch
from torch import nn
from torch.nn import functional

CELL = 4
QUIETEST = 0.005
"""The least noise assumed, in deviations of the whole image. Without it a saturated area would have none."""

MIXING = ((0.3, 0.3, 0.25), (0.3, 0.3, 0.0), (0.45, 0.15, -0.25))
"""Red, green and blue from fine detail, coarse detail and grey value: a pretrained encoder sees most in luminance."""


class LocalContrast(nn.Module):
    """Grey (n, 1, y, x) to three channels. Detail is given in units of the local noise, and compressed at edges.

    The pixels of a cell are held as channels, since runtimes waste most of their time on maps with a single one.
    """

    def __init__(self) -> None:
        super().__init__()
        signs = torch.tensor([1.0, -1, -1, 1])
        # Contrasts within a cell that no ramp excites.
        grain = torch.stack([signs.repeat(4), signs.repeat_interleave(4), signs.outer(signs).flatten()]) / 4
        self.register_buffer("grain", grain[..., None, None], persistent=False)
        self.register_buffer("fine", _spreading(5, 3.5), persistent=False)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        cells = functional.pixel_unshuffle(image, CELL)
        means = cells.mean(1, keepdim=True)
        grain = functional.conv2d(cells, self.get_buffer("grain")).abs().mean(1, keepdim=True)
        wide = torch.cat([grain, means], 1)
        for _ in range(2):
            wide = functional.avg_pool2d(wide, 9, 1, 4, count_include_pad=False)
        gain = 1 / (wide[:, :1] + QUIETEST)
        near = functional.conv2d(functional.pad(means, [2] * 4, "replicate"), self.get_buffer("fine"))
        fine, coarse = _compress((cells - near) * gain), _compress((cells - wide[:, 1:]) * gain / 2)
        colours = torch.cat([a * fine + b * coarse + c * cells for a, b, c in MIXING], 1)
        return functional.pixel_shuffle(colours, CELL).contiguous(memory_format=torch.channels_last)


def _spreading(side: int, sigma: float) -> torch.Tensor:
    """Kernels over the means of `side` × `side` cells that give a Gaussian blur at each pixel of the middle one."""
    cells, pixels = (torch.arange(side) - side // 2) * CELL, torch.arange(CELL) - (CELL - 1) / 2
    along = (-((cells - pixels[:, None]) ** 2) / (2 * sigma**2)).softmax(1)
    return torch.einsum("ay,bx->abyx", along, along).reshape(CELL**2, 1, side, side)


def _compress(values: torch.Tensor) -> torch.Tensor:
    return values / (1 + values * values / 8).sqrt().sqrt()
