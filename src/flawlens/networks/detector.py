"""What every detector gives, and the default one."""

import math
from pathlib import Path
from typing import ClassVar, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from flawlens.networks.contrast import LocalContrast
from flawlens.networks.layers import Network, convolution, projection
from flawlens.networks.pretrained import short_encoder

WIDTH = 64
ENCODER_LEVELS = 4
CELL = 8
MIRRORS = ([2, 3], [3], [2])
FLAW_PRIOR = 0.01
LARGEST_LOG_SIZE = 5.0


class Proposals(NamedTuple):
    """Boxes are (y_min, x_min, y_max, x_max) in pixels. Each of the N `priors` is the place that proposed one."""

    logits: torch.Tensor  # (n, N, flaw classes)
    boxes: torch.Tensor  # (n, N, 4)
    priors: torch.Tensor  # (N, 4)


class Detector(Network):
    """Gives `Proposals`, and publishes them as rows: the y and x of the prior, the box, then a score per class."""

    output_name = "boxes"
    free_axes: ClassVar = {1: "proposal"}

    def publish(self, image: torch.Tensor) -> torch.Tensor:
        logits, boxes, priors = self(image)
        return torch.cat([centres_of(priors)[None], boxes, logits.sigmoid()], 2)

    def spoiled_columns(self, image: torch.Tensor) -> torch.Tensor:
        rows = self.publish(image)[0]
        return rows[rows.isnan().any(1), 1]


def centres_of(boxes: torch.Tensor) -> torch.Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides_of(boxes: torch.Tensor) -> torch.Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def boxes_at(centres: torch.Tensor, sides: torch.Tensor) -> torch.Tensor:
    return torch.cat([centres - sides / 2, centres + sides / 2], -1)


def cell_centres(maps: torch.Tensor, cell: int) -> torch.Tensor:
    """The (y, x) of each cell of (n, channels, y, x) maps, row by row."""
    y, x = (torch.arange(length, device=maps.device).float() for length in maps.shape[2:])
    return (torch.stack(torch.meshgrid(y, x, indexing="ij"), -1).flatten(0, 1) + 0.5) * cell


class PyramidDetector(Detector):
    """Each cell of one map proposes one box, as a multiple of the `typical` side. It needs no anchors.

    The encoder, `context` and `frozen` are those of the default segmenter. The published output is the
    mean over `views` mirror images.
    """

    def __init__(
        self,
        *,
        channels: int,
        class_count: int,
        dropout: float,
        weights: Path | None,
        context: int,
        frozen: int,
        local_contrast: bool,
        typical: float,
        views: int,
    ) -> None:
        super().__init__()
        self.stride, self.typical, self.views = 16 * 2**context, typical, views
        self.bytes_per_pixel *= views
        self.contrast = LocalContrast() if local_contrast else nn.Identity()
        channels = 3 if local_contrast else channels
        self.encoder, widths = short_encoder(ENCODER_LEVELS, channels=channels, weights=weights, frozen=frozen)
        self.dropout = nn.Dropout2d(dropout)
        self.detail = projection(widths[1], WIDTH, kernel=2, stride=2)
        self.lateral = nn.ModuleList(projection(width, WIDTH) for width in widths[2:])
        self.context = nn.ModuleList(
            nn.Sequential(convolution(WIDTH, WIDTH, stride=2), convolution(WIDTH, WIDTH)) for _ in range(context)
        )
        self.merge = nn.ModuleList(convolution(WIDTH, WIDTH) for _ in range(context + 1))
        self.head = nn.Conv2d(WIDTH, 4 + class_count - 1, 3, padding=1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.get_parameter("bias").fill_(math.log(FLAW_PRIOR))[:4] = 0

    def forward(self, image: torch.Tensor) -> Proposals:
        image = self.contrast(image)
        maps = self._maps(image) if self.training or self.views == 1 else self._mean_of_views(image)
        cells, rows = cell_centres(maps, CELL), maps.flatten(2).transpose(1, 2)
        sides = self.typical * rows[..., 2:4].clamp(max=LARGEST_LOG_SIZE).exp()
        boxes = boxes_at(cells + rows[..., :2] * sides.detach(), sides)
        return Proposals(rows[..., 4:], boxes, boxes_at(cells, cells.new_tensor(CELL)))

    def _mean_of_views(self, image: torch.Tensor) -> torch.Tensor:
        # As one batch: OpenVINO fuses no bias into a convolution whose weights are used twice.
        mirrors = MIRRORS[: self.views - 1]
        maps, *others = self._maps(torch.cat([image, *(image.flip(axes) for axes in mirrors)])).chunk(self.views)
        for other, axes in zip(others, mirrors, strict=True):
            signs = [-1.0 if 2 + channel in axes else 1.0 for channel in range(self.head.out_channels)]
            maps = maps + other.flip(axes) * maps.new_tensor(signs).view(-1, 1, 1)
        return maps / self.views

    def _maps(self, image: torch.Tensor) -> torch.Tensor:
        _, fine, *features = self.encoder.forward_intermediates(image, range(ENCODER_LEVELS), intermediates_only=True)
        levels = [lateral(self.dropout(feature)) for lateral, feature in zip(self.lateral, features, strict=True)]
        levels[0] = levels[0] + self.detail(fine)
        for layer in self.context:
            levels.append(layer(levels[-1]))
        merged = levels.pop()
        for level in reversed(range(len(levels))):
            merged = self.merge[level](
                functional.relu(levels[level] + functional.interpolate(merged, scale_factor=2.0))
            )
        return self.head(merged)
