import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from flawlens.errors import UsageError
from flawlens.training.export import export, measure_geometry
from flawlens.training.methods import build_network
from flawlens.training.plan import Plan
from flawlens.weights import ENCODERS


@pytest.mark.parametrize(
    ("settings", "channels", "class_count"),
    [
        ({"scale": 1, "frozen": 2}, 1, 2),
        ({"scale": 4, "context": 0}, 3, 4),
        ({"method": "unet"}, 3, 2),
        ({"method": "uxception"}, 1, 3),
    ],
    ids=str,
)
def test_exported_equals_trained_and_sees_no_further_than_its_halo(settings, channels, class_count):
    network = build_network(Plan(**settings), channels=channels, class_count=class_count)
    with torch.no_grad():
        # Statistics of its own keep an untrained network's output from fading to a constant.
        for _ in range(12):
            network(torch.randn(2, channels, 128, 128))
    halo = measure_geometry(network.eval(), channels).halo
    predictor = export([network], channels=channels).predictor

    image = torch.randn(1, channels, 64, halo + 128)
    logits = network(image).detach()
    expected = logits.sigmoid() if class_count == 2 else logits.softmax(1)[:, 1:]
    assert expected.std() > 0.01
    np.testing.assert_allclose(predictor(image.numpy()), expected, atol=1e-3)

    image[..., -64:] = 100
    np.testing.assert_allclose(predictor(image.numpy())[..., :64], expected[..., :64], atol=1e-3)


@pytest.mark.parametrize("method", ["pyramid", "patch-cnn", "uxception"])
def test_the_encoder_takes_its_weights_from_the_file(method, tmp_path):
    stored = timm.create_model(ENCODERS[method]).state_dict()
    safetensors.torch.save_file(stored, tmp_path / "weights.safetensors")
    network = build_network(Plan(method=method), channels=1, class_count=2, weights=tmp_path / "weights.safetensors")
    torch.testing.assert_close(next(network.encoder.parameters()), next(iter(stored.values())).sum(1, keepdim=True))

    (tmp_path / "other.safetensors").write_bytes(b"something else")
    with pytest.raises(UsageError, match=r"other\.safetensors does not hold"):
        build_network(Plan(method=method), channels=1, class_count=2, weights=tmp_path / "other.safetensors")


def test_freezing_changes_no_output_and_fixes_only_the_first_levels():
    free, frozen = (build_network(Plan(frozen=levels), channels=1, class_count=2).eval() for levels in (0, 2))
    image = torch.randn(1, 1, 64, 64)
    torch.testing.assert_close(*(each.encoder.forward_features(image) for each in (free, frozen)), atol=1e-3, rtol=0)
    fixed = {name[:16] for name, parameter in frozen.named_parameters() if not parameter.requires_grad}
    assert fixed == {"encoder.conv_ste", "encoder.blocks.0", "encoder.blocks.1"}
