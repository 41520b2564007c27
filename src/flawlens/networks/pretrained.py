"""ImageNet encoders from timm."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
from timm.layers import BatchNormAct2d
from torch import nn

from flawlens.errors import UsageError


def encoder(name: str, *, channels: int, weights: Path | None, **options: Any) -> Any:
    """The timm model `name`, loaded from the file `weights`, or untrained when that is None."""
    if weights is None:
        return timm.create_model(name, in_chans=channels, **options)
    try:
        source = {"file": str(weights)}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, in_chans=channels, **options)
    except Exception as error:  # safetensors, timm and torch each raise their own kinds.
        raise UsageError(
            f"{weights} does not hold the weights of {name}. Run `flawlens fetch-weights` again."
        ) from error


def freeze(parents: Iterable[nn.Module]) -> None:
    """Fix the convolutions directly within each of `parents`, with the batch normalisation after them folded in."""
    for parent in parents:
        for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(layer.eval(), norm.eval()).requires_grad_(False))
                setattr(parent, next_name, norm.act)
