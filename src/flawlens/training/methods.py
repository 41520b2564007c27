"""The network behind each `--method`, fresh or taken over from a trained model."""

from pathlib import Path

import safetensors.torch
import torch

from flawlens.inference.card import WEIGHTS_FILE, ModelCard
from flawlens.inference.model import read_verified
from flawlens.networks.layers import Segmenter
from flawlens.networks.pyramid import Pyramid
from flawlens.networks.unet import UNet, UXception
from flawlens.training.plan import Plan


def build_network(plan: Plan, *, channels: int, class_count: int, weights: Path | None = None) -> Segmenter:
    torch.manual_seed(plan.seed)
    network: Segmenter
    match plan.method:
        case "pyramid":
            network = Pyramid(
                channels=channels,
                class_count=class_count,
                dropout=plan.dropout,
                weights=weights,
                scale=plan.scale,
                context=plan.context,
                frozen=plan.frozen,
            )
        case "unet":
            network = UNet(channels=channels, class_count=class_count, dropout=plan.dropout)
        case "uxception":
            network = UXception(channels=channels, class_count=class_count, dropout=plan.dropout, weights=weights)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def take_over(network: Segmenter, folder: Path, card: ModelCard, *, keep_head: bool) -> None:
    """Load the weights of a trained model; of an ensemble, those of its first member."""
    stored = safetensors.torch.load(read_verified(folder, card, WEIGHTS_FILE))
    own = network.state_dict()
    network.load_state_dict({
        name: stored[f"networks.0.{name}"] if keep_head or not name.startswith("head.") else tensor
        for name, tensor in own.items()
    })  # fmt: skip
