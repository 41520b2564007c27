"""The network behind each `--method`, fresh or taken over from a trained model."""

from pathlib import Path

import safetensors.torch
import torch

from flawlens.inference.card import WEIGHTS_FILE, ModelCard
from flawlens.inference.model import read_verified
from flawlens.networks.cells import CellPyramid, Perceptron
from flawlens.networks.detector import PyramidDetector
from flawlens.networks.layers import Network
from flawlens.networks.pyramid import Pyramid
from flawlens.networks.retinanet import RetinaNet
from flawlens.networks.riesz import RieszNet
from flawlens.networks.slim import Slim
from flawlens.networks.unet import UNet, UXception
from flawlens.training.plan import Plan
from flawlens.weights import ENCODERS, RESNETS


def pretrained_name(plan: Plan) -> str | None:
    """The weights that the plan's encoder starts from."""
    name = RESNETS[plan.backbone] if plan.method == "retinanet" else ENCODERS.get(plan.method)
    return name if plan.pretrained else None


def build_network(plan: Plan, *, channels: int, class_count: int, weights: Path | None = None) -> Network:
    torch.manual_seed(plan.seed)
    network: Network
    match plan.method:
        case "pyramid" if plan.task == "detect":
            network = PyramidDetector(
                channels=channels,
                class_count=class_count,
                dropout=plan.dropout,
                weights=weights,
                context=plan.context,
                frozen=plan.frozen,
                local_contrast=plan.local_contrast,
                typical=plan.typical_side,
                views=plan.views,
            )
        case "retinanet":
            network = RetinaNet(
                class_count=class_count,
                backbone=plan.backbone,
                pretrained=plan.pretrained,
                weights=weights,
                anchor_size=plan.anchors.size,
                ratios=plan.anchors.ratios,
                scales=plan.anchors.scales,
            )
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
        case "patch-linear" | "patch-mlp":
            hidden = plan.method == "patch-mlp"
            network = Perceptron(
                channels=channels, class_count=class_count, dropout=plan.dropout, cell=plan.cell, hidden=hidden
            )
        case "patch-cnn":
            network = CellPyramid(
                channels=channels,
                class_count=class_count,
                dropout=plan.dropout,
                weights=weights,
                context=plan.context,
                frozen=plan.frozen,
                cell=plan.cell,
                views=plan.views,
            )
        case "unet":
            network = UNet(channels=channels, class_count=class_count, dropout=plan.dropout, axes=plan.axes)
        case "slim":
            network = Slim(channels=channels, class_count=class_count, dropout=plan.dropout)
        case "riesz":
            return RieszNet(channels=channels, class_count=class_count, axes=plan.axes)
        case "uxception":
            network = UXception(channels=channels, class_count=class_count, dropout=plan.dropout, weights=weights)
    layout = torch.channels_last if plan.axes == 2 else torch.channels_last_3d
    return network.to(memory_format=layout)  # type: ignore[call-overload]


def take_over(network: Network, folder: Path, card: ModelCard, *, keep_head: bool) -> None:
    """Load the weights of a trained model; of an ensemble, those of its first member."""
    stored = safetensors.torch.load(read_verified(folder, card, WEIGHTS_FILE))
    own = network.state_dict()
    network.load_state_dict({
        name: stored[f"networks.0.{name}"] if keep_head or not name.startswith("head.") else tensor
        for name, tensor in own.items()
    })  # fmt: skip
