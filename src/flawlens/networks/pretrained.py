"""ImageNet encoders from timm."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
from timm.layers import BatchNormAct2d
from torch import nn

from flawlens.errors import UsageError
from flawlens.weights import ENCODERS


def encoder(name: str, *, channels: int, weights: Path | None, **options: Any) -> Any:
    """The timm model `name`, loaded from the file `weights`, or untrained when that is None."""
    if weights is None:
        return timm.create_model(name, in_chans=channels, **options)
    try:
        source = {"file": str(weights)}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, in_chans=channels, **options)
    except Exception as error:  # safetensors, timm and torch each raise their own kinds.
        raise wrong_weights(weights, name) from error


def wrong_weights(file: Path, name: str) -> UsageError:
    return UsageError(f"{file} does not hold the weights of {name}. Run `flawlens fetch-weights` again.")


def short_encoder(levels: int, *, channels: int, weights: Path | None, frozen: int) -> tuple[Any, list[int]]:
    """The default encoder cut off after `levels` halvings, with its first `frozen` stages fixed; and its widths."""
    network = encoder(ENCODERS["pyramid"], channels=channels, weights=weights)
    widths = [level["num_chs"] for level in network.feature_info[:levels]]
    network.prune_intermediate_layers(range(levels))
    if frozen:
        # The stem is the encoder's only convolution outside its blocks.
        freeze([network, *network.blocks[:frozen].modules()])
    return network, widths


def freeze(parents: Iterable[nn.Module]) -> None:
    """Fix the convolutions directly within each of `parents`, with the batch normalisation after them folded in."""
    for parent in parents:
        for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(layer.eval(), norm.eval()).requires_grad_(False))
                setattr(parent, next_name, norm.act)
