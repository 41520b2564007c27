import numpy as np
import pytest
import torch

from flawlens.networks.riesz import RieszNet, multipliers


def transforms(values):
    factors = multipliers(values.shape, torch.device("cpu")).numpy()
    return np.fft.irfftn(factors * np.fft.rfftn(values), values.shape, axes=range(1, values.ndim + 1))


@pytest.mark.parametrize(("axes", "count"), [(2, 18_825), (3, 7_153)])
def test_parameter_counts_are_the_published_ones(axes, count):
    assert sum(each.numel() for each in RieszNet(channels=1, class_count=2, axes=axes).parameters()) == count


@pytest.mark.parametrize("shape", [(15, 21), (9, 15, 11)])
def test_a_cosine_becomes_a_sine_times_its_direction(shape):
    wave = 2 * np.pi * np.array([2, -3, 1][: len(shape)]) / shape
    phase = np.tensordot(wave, np.indices(shape), 1)
    for along, result in zip(wave, transforms(np.cos(phase)), strict=False):
        np.testing.assert_allclose(result, along / np.linalg.norm(wave) * np.sin(phase), atol=1e-5)


@pytest.mark.parametrize("shape", [(15, 21), (9, 15, 11)])
def test_the_transforms_keep_the_energy_and_invert_each_other(shape):
    values = np.random.default_rng(0).normal(3, 1, shape)
    centred, first = values - values.mean(), transforms(values)[: len(shape)]
    assert (first**2).sum() == pytest.approx((centred**2).sum(), rel=1e-5)
    np.testing.assert_allclose(sum(transforms(each)[axis] for axis, each in enumerate(first)), -centred, atol=1e-5)


def test_the_transforms_commute_with_scaling():
    y, x = 2 * np.pi * np.indices((45, 45)) / 45
    values, twice = np.cos(3 * y + x) + np.sin(2 * y - 5 * x), np.arange(45) * 2 % 45
    np.testing.assert_allclose(transforms(values[twice][:, twice]), transforms(values)[:, twice][..., twice], atol=1e-5)


@pytest.mark.parametrize("shape", [(16, 20), (8, 10, 12)])
def test_mirroring_commutes_on_even_sizes_too(shape):
    values = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(transforms(values[::-1])[0], -transforms(values)[0][::-1], atol=1e-5)


@pytest.mark.parametrize("shape", [(20, 33), (3, 12, 17)])
def test_a_constant_changes_nothing(shape):
    torch.manual_seed(0)
    network, image = RieszNet(channels=1, class_count=2, axes=len(shape)).eval(), torch.randn(1, 1, *shape)
    assert network(image).shape == image.shape
    torch.testing.assert_close(network(image + 5), network(image), atol=1e-4, rtol=0)
