"""The first blocks of DINOv2-small (Oquab et al., arXiv:2304.07193), a vision transformer."""

from pathlib import Path

import safetensors
import safetensors.torch
import torch
from timm.models import adapt_input_conv
from torch import nn
from torch.nn import functional

from flawlens.inference.class_tiles import PATCH
from flawlens.networks.pretrained import wrong_weights
from flawlens.weights import DINO

WIDTH, HEADS = 384, 6
EARLY_BLOCKS, LATE_BLOCKS = 6, 2
"""Of twelve. The last four describe objects more than surfaces, and sorted flaws worse."""
PRETRAINED_SIDE = 37


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.query, self.key, self.value, self.dense = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.ones(WIDTH)) for _ in range(2))

    def forward(self, tokens: torch.Tensor, log_counts: torch.Tensor | None = None) -> torch.Tensor:
        """With `log_counts`, each token is attended to as if there were so many of it."""
        normed = self.norm1(tokens)
        query, key, value = (
            layer(normed).reshape(tokens.shape[0], -1, HEADS, WIDTH // HEADS).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, log_counts)
        tokens = tokens + self.layer_scale1 * self.dense(mixed.transpose(1, 2).flatten(2))
        return tokens + self.layer_scale2 * self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))


class Dino(nn.Module):
    def __init__(self, *, channels: int, weights: Path | None) -> None:
        super().__init__()
        self.projection = nn.Conv2d(channels, WIDTH, PATCH, PATCH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + PRETRAINED_SIDE**2, WIDTH))
        self.layer = nn.ModuleList(Block() for _ in range(EARLY_BLOCKS + LATE_BLOCKS))
        self.requires_grad_(False)
        if weights:
            try:
                stored = {_own_name(name): tensor for name, tensor in safetensors.torch.load_file(weights).items()}
                stored["projection.weight"] = adapt_input_conv(channels, stored["projection.weight"])
                self.load_state_dict({name: stored[name] for name in self.state_dict()})
            except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
                raise wrong_weights(weights, DINO) from error

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """One image's patches in row-major order, as (1, patches, WIDTH), after the early and the late blocks."""
        patches = self.projection(image)
        places = self.position_embeddings[:, 1:].transpose(1, 2).reshape(1, WIDTH, PRETRAINED_SIDE, PRETRAINED_SIDE)
        patches = patches + functional.interpolate(places, patches.shape[2:], mode="bilinear")
        early = torch.cat([self.cls_token + self.position_embeddings[:, :1], patches.flatten(2).transpose(1, 2)], 1)
        for block in self.layer[:EARLY_BLOCKS]:
            early = block(early)
        late = early
        for block in self.layer[EARLY_BLOCKS:]:
            late = block(late)
        return early[:, 1:], late[:, 1:]


def _own_name(published: str) -> str:
    nesting = ("embeddings", "patch_embeddings", "encoder", "attention", "output", "mlp", "lambda1")
    return ".".join(part for part in published.split(".") if part not in nesting)
