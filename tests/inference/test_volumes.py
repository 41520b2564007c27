from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import flawlens
from flawlens.errors import ImageError
from flawlens.inference.builtin import CT_CRACKS, FILTERS
from flawlens.inference.engine import Engine
from flawlens.scan import Scan


def slab(shape, width, *, spacing=(1, 1, 1), contrast=0.6):
    """A tilted crack beside a round pore, with air at 0 and material at 1."""
    z, y, x = ((axis - n / 2) * size for axis, n, size in zip(np.indices(shape), shape, spacing, strict=True))
    truth = np.abs(0.2 * z + 0.93 * y + 0.3 * x) < width / 2
    pore = z**2 + (y + shape[1] * spacing[1] / 2 - 12) ** 2 + x**2 < 49
    grey = ndimage.gaussian_filter(1 - np.maximum(contrast * truth, pore), 0.6 / np.array(spacing))
    return (grey + np.random.default_rng(0).normal(0, 0.05, shape)).astype(np.float32), truth


def f1(found, truth):
    precision, recall = ndimage.maximum_filter(truth, 3)[found].mean(), ndimage.maximum_filter(found, 3)[truth].mean()
    return 2 * precision * recall / (precision + recall)


@pytest.fixture(scope="module")
def cracks():
    return flawlens.load("ct-cracks")


@pytest.mark.parametrize("name", [CT_CRACKS.name, *FILTERS])
def test_each_built_in_crack_model_finds_the_crack_and_not_the_pore(name):
    grey, truth = slab((36, 61, 43), 3, contrast=0.8)
    result = flawlens.load(name).inspect(Scan(grey))
    assert len(result.findings) == 1
    assert f1(result.mask > 0, truth) > 0.9


def test_a_filter_takes_a_slice_and_the_network_does_not(cracks):
    grey, truth = (part[18] for part in slab((36, 64, 128), 3, contrast=0.8))
    assert f1(flawlens.load("sheet-filter").inspect(Scan(grey)).mask > 0, truth) > 0.9
    with pytest.raises(ImageError, match="--stack"):
        cracks.inspect(Scan(grey))
    with pytest.raises(ImageError, match="too thin"):
        cracks.inspect(Scan(grey[None]))


def test_the_pyramid_fills_a_wide_crack(cracks):
    grey, truth = slab((64, 128, 72), 44)
    finest = replace(cracks, card=cracks.card.model_copy(update={"levels": (1,)}))
    assert f1(cracks.inspect(Scan(grey)).mask > 0, truth) > 0.9
    assert finest.inspect(Scan(grey)).mask[truth].mean() < 0.5


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1)])
def test_blocks_change_nothing(cracks, spacing):
    grey, truth = slab((37, 125, 70), 18, spacing=spacing)
    whole = cracks.predict(Scan(grey, spacing=spacing)).probabilities
    tiled = cracks.predict(Scan(grey, spacing=spacing), engine=Engine(block_pixels=37 * 70 * 80)).probabilities
    assert f1(whole[0] > 127, truth) > 0.9
    # Rounding may tip a value over the level below which all are stored as 0.
    assert np.abs(whole.clip(6).astype(int) - tiled[...].clip(6)).max() <= 1


def test_the_grey_scale_changes_nothing(cracks):
    grey, _ = slab((32, 56, 40), 2)
    masks = [cracks.inspect(Scan(each)).mask for each in (grey, (grey * 3000 - 1000).astype(np.int16))]
    assert masks[0].any()
    assert np.mean(masks[0] != masks[1]) < 1e-3


def test_air_around_the_specimen_and_a_borehole_are_no_cracks(cracks):
    _, y, x = np.indices((64, 80, 80)) - 40
    radius = np.hypot(y, x)
    grey = ndimage.gaussian_filter(((radius > 5) & (radius < 32)) + 0.4 * (radius > 35), 0.7)
    assert not cracks.inspect(Scan(grey + np.random.default_rng(0).normal(0, 0.04, grey.shape))).findings


@pytest.mark.parametrize("name", [CT_CRACKS.name, FILTERS[0]])
def test_what_is_no_ct_scan_is_refused(name):
    model, (grey, _) = flawlens.load(name), slab((24, 40, 24), 3)
    with pytest.raises(ImageError, match="blank"):
        model.inspect(Scan(np.zeros_like(grey)))
    with pytest.raises(ImageError, match="grey values"):
        model.inspect(Scan(np.stack([grey] * 3, -1), channels=3))


@pytest.mark.parametrize("name", [CT_CRACKS.name, FILTERS[0]])
def test_nan_around_the_reconstruction_circle_is_ignored(name):
    grey, _ = slab((32, 80, 80), 3, contrast=0.8)
    grey[:, np.hypot(*(np.indices((80, 80)) - 39.5)) > 40] = np.nan
    assert len(flawlens.load(name).inspect(Scan(grey)).findings) == 1


def test_a_scan_of_noise_is_doubted(cracks):
    assert "no specimen" in cracks.inspect(Scan(np.random.default_rng(0).normal(size=(32, 32, 32)))).doubts[0]


def test_nan_within_the_specimen_is_doubted(cracks):
    grey, _ = slab((32, 56, 40), 3)
    grey[10:20, 35:45, 15:25] = np.nan
    assert "not inspected" in cracks.inspect(Scan(grey)).doubts[0]


def test_the_shipped_model_is_small_and_has_not_seen_the_benchmark_s_generator(cracks):
    assert sum(file.stat().st_size for file in CT_CRACKS.iterdir()) < 5_000_000
    assert "brownian" not in cracks.card.plan["simulation"]["models"]
    assert list(cracks.card.data_hashes) == ["cement_128x128x128.tif"]
