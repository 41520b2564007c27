"""The network that sorts images: per patch, how surprising it is and what each head makes of it."""

import copy
from pathlib import Path
from typing import ClassVar

import torch
from torch import nn
from torch.nn import functional

from flawlens.inference.class_tiles import BYTES_PER_PIXEL, PATCH, PEAK_PATCHES, TILE_SIDE
from flawlens.networks.dino import EARLY_BLOCKS, WIDTH, Dino
from flawlens.networks.layers import Network, spatial_axes

FEATURES = 2 * WIDTH


def features(early: torch.Tensor, late: torch.Tensor) -> torch.Tensor:
    return torch.cat([functional.layer_norm(tokens, (WIDTH,)) for tokens in (early, late)], -1)


class Whitening(nn.Module):
    """The spread of the training patches. Surprise is a patch's mean squared Mahalanobis distance, about 1."""

    mean: torch.Tensor
    full: torch.Tensor
    partial: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("full", torch.eye(WIDTH))
        self.register_buffer("partial", torch.eye(FEATURES))

    def fit(self, patches: torch.Tensor) -> None:
        self.mean = patches.mean(0)
        covariance = patches.T.cov()

        def axes(matrix: torch.Tensor, power: float) -> torch.Tensor:
            variances, directions = torch.linalg.eigh(matrix)
            return (directions / (variances.clamp(min=0) + 1e-3 * variances.mean()) ** power).flip(1)

        self.full = axes(covariance[WIDTH:, WIDTH:], 0.5)
        # Whitened in full, the many directions that hold only noise would count as much as the others.
        partial = axes(covariance, 0.25)
        self.partial = partial / (partial.T @ covariance @ partial).trace().sqrt()

    def surprise(self, patches: torch.Tensor) -> torch.Tensor:
        return ((patches - self.mean)[..., WIDTH:] @ self.full).square().mean(-1)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        """With the directions of most variance first, and a typical length of 1."""
        return (patches - self.mean) @ self.partial


class TunedBranch(nn.Module):
    """A copy of the late blocks that learns, with a head of its own."""

    def __init__(self, dino: Dino, whitening: Whitening, head: nn.Linear) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(dino.layer[EARLY_BLOCKS:]).requires_grad_()
        self.whitening, self.head = copy.deepcopy(whitening), head

    def per_patch(self, early: torch.Tensor, log_counts: torch.Tensor | None = None) -> torch.Tensor:
        late = early
        for block in self.encoder:
            late = block(late, log_counts)
        return self.head(self.whitening(features(early, late))[..., : self.head.in_features])

    def forward(self, sample: torch.Tensor) -> torch.Tensor:
        """The logits of images given as `Glance.sample`."""
        early, log_counts = sample[..., :-1].float(), sample[:, None, None, :, -1].float()
        return self.per_patch(early, log_counts)[:, :PEAK_PATCHES].logsumexp(1)


class Classifier(Network):
    """Gives a cell per patch: its surprise, and then the logits of each head. `inference.classification` pools them."""

    stride = PATCH
    halo = TILE_SIDE
    bytes_per_pixel = BYTES_PER_PIXEL
    output_name = "evidence"
    free_axes: ClassVar[dict[int, str]] = {axis: f"patch_{name}" for axis, name in spatial_axes(2).items()}

    def __init__(self, *, channels: int, weights: Path | None) -> None:
        super().__init__()
        self.encoder = Dino(channels=channels, weights=weights)
        self.whitening = Whitening()
        self.head: nn.Module = nn.Identity()
        self.tuned: TunedBranch | None = None

    def publish(self, image: torch.Tensor) -> torch.Tensor:
        early, late = self.encoder(image)
        patches = features(early, late)
        cells = [self.whitening.surprise(patches)[..., None], self.head(self.whitening(patches))]
        cells += [self.tuned.per_patch(early)] if self.tuned else []
        return torch.cat(cells, 2).transpose(1, 2).reshape(1, -1, image.shape[2] // PATCH, image.shape[3] // PATCH)
