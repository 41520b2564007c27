import pytest
import torch
from torch import nn

from flawlens.training.export import export
from flawlens.training.methods import build_network
from flawlens.training.plan import Plan
from flawlens.training.pruning import prune


def test_channels_that_repeat_others_go_without_changing_the_output():
    torch.manual_seed(0)
    network, images = nn.Sequential(), [torch.randn(4, 8, 16, 16)]
    network.first, network.rectifier, network.head = nn.Conv2d(8, 16, 1), nn.ReLU(), nn.Conv2d(16, 2, 3)
    with torch.no_grad():
        for parameter in network.first.parameters():
            parameter[1::2] = 2 * parameter[::2]
    network.first.requires_grad_(False)
    before = network(images[0])
    prune(network, 0.5, images)
    assert (network.first.out_channels, network.first.weight.requires_grad) == (8, False)
    assert (network(images[0]) - before).abs().max() < 0.02 * before.std()


PLANS = {
    "unet": Plan(method="unet"),
    "slim": Plan(method="slim", axes=3),
    "detector": Plan(task="detect", context=1, frozen=2, views=2),
}


@pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
def test_each_kind_of_network_shrinks_and_can_be_exported(plan):
    network = build_network(plan, channels=1, class_count=2)
    before = sum(parameter.numel() for parameter in network.parameters())
    prune(network, 0.5, [torch.randn(2, 1, *[32] * plan.axes)])
    assert len(export([network], channels=1).files["model.onnx"]) < 0.45 * 4 * before
