"""The anomaly network: frozen features of each cell of 16 pixels, judged in two ways that fail on different flaws."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from flawlens.networks.layers import Segmenter
from flawlens.networks.pretrained import short_encoder

CELL = 16
FEATURES = 192
COMPONENTS = 16
HIDDEN = 128
HALF_WAY = 4
"""A cell this many deviations above the usual peak of a good image scores 0.75, and as many below, 0.25."""


class Features(nn.Module):
    """(n, channels, y, x) to (n, rows, columns, `FEATURES`), from the encoder's last three stages."""

    def __init__(self, channels: int, weights: Path | None) -> None:
        super().__init__()
        self.encoder, _ = short_encoder(4, channels=channels, weights=weights, frozen=5)
        self.centre = nn.Buffer(torch.zeros(FEATURES))
        self.scale = nn.Buffer(torch.ones(FEATURES))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        fine, *coarse = self.encoder.forward_intermediates(image, 3, intermediates_only=True, extra_blocks=True)
        return (torch.cat([functional.avg_pool2d(fine, 2), *coarse], 1).permute(0, 2, 3, 1) - self.centre) / self.scale


class Mixture(nn.Module):
    """The Mahalanobis distance to the nearest of several Gaussians. One matrix product whitens for all of them."""

    def __init__(self) -> None:
        super().__init__()
        self.whiten = nn.Linear(FEATURES, COMPONENTS * FEATURES).requires_grad_(False)

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        whitened = self.whiten(cells.reshape(-1, FEATURES)).reshape(-1, COMPONENTS, FEATURES)
        return torch.linalg.vector_norm(whitened, dim=-1).amin(-1).reshape(cells.shape[:-1])


def discriminator() -> nn.Module:
    """Gives the logit that a cell shows a blemish."""
    return nn.Sequential(nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1), nn.Flatten(-2))


class AnomalyScorer(Segmenter):
    """Gives a map from 0 to 1. `fusion` brings the distance and the discriminators' mean logit to one scale."""

    stride = CELL
    bytes_per_pixel = 500

    def __init__(self, features: Features, mixture: Mixture, heads: Iterable[nn.Module], fusion: nn.Linear) -> None:
        super().__init__()
        self.features, self.mixture, self.head, self.fusion = features, mixture, nn.ModuleList(heads), fusion

    def evidence(self, cells: torch.Tensor) -> torch.Tensor:
        return torch.stack([self.mixture(cells), torch.stack([head(cells) for head in self.head]).mean(0)], -1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        # The encoder's cells lean to the top left. Those of the image turned half round lean the other way.
        views = self.features(torch.cat([image, image.flip(2, 3)]))
        both = self.fusion(self.evidence(views)).permute(0, 3, 1, 2)
        excess = (both[:1] + both[1:].flip(2, 3)) / 2
        # Unlike a sigmoid, this keeps gross flaws apart in 8 bits.
        scores = 0.5 + 0.5 * excess / (HALF_WAY + excess.abs())
        # Doubling first leaves each cell a plateau, so that the smallest finding is not a single pixel.
        doubled = functional.interpolate(scores, scale_factor=2.0)
        return functional.interpolate(doubled, scale_factor=CELL / 2, mode="bilinear")

    def publish(self, image: torch.Tensor) -> torch.Tensor:
        return self(image)
