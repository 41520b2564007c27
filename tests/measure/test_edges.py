import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flawlens.measure.edges import measure_bands
from flawlens.measure.regions import measure_regions
from flawlens.simulation.glass import SPACING, glass_edge

Y, X = np.mgrid[:600, :600] - 299.7


def bands(mask, spacing=None):
    mask = mask.astype(np.uint8)
    return measure_bands(mask, measure_regions(mask, spacing=spacing), spacing=spacing)


def wavy_band(angle, side=1):
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    depth = side * (X * sin + Y * cos)
    return (depth > 0) & (depth < 40 + 15 * np.sin((X * cos - Y * sin) / 5))


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("angle", [0, 0.7, 12, 45, 70, 90, -33])
def test_a_sine_profile_is_unchanged_by_rotation(angle, side):
    (band,) = bands(wavy_band(angle, side))
    found = band.measures
    assert [found["width_mean_px"], found["area_per_length_px"]] == pytest.approx([40, 40], abs=0.4)
    assert found["width_deviation_px"] == pytest.approx(15 / np.sqrt(2), abs=0.2)
    assert found["width_p95_px"] == pytest.approx(40 + 15 * np.sin(0.45 * np.pi), abs=0.6)
    assert found["width_max_px"] == pytest.approx(55, abs=1.3)
    assert found["orientation_deg"] == pytest.approx(angle, abs=0.05)
    assert band.widths.min() > 23, "cuts that the image's border shortens must be left out"


def test_unequal_spacing():
    (band,) = bands(wavy_band(30)[::2], spacing=(0.2, 0.1))
    assert band.unit == "mm"
    names = ["width_mean_mm", "width_deviation_mm", "area_per_length_mm2_per_mm", "orientation_deg"]
    assert [band.measures[name] for name in names] == pytest.approx([4, 1.5 / np.sqrt(2), 4, 30], rel=0.02)


def test_positions_count_from_the_border_of_the_image():
    mask = np.zeros((200, 400))
    mask[80:100, 60:] = 1
    np.testing.assert_allclose(bands(mask)[0].positions, np.arange(60, 400) + 0.5)


@pytest.mark.parametrize("upright", [False, True])
def test_gaps_have_width_zero_and_the_profile_runs_in_reading_order(upright):
    widths = np.repeat([10, 0, 30, 20, 0, 0, 12, 16], 50)
    depth = np.arange(200)[:, None] - 80
    mask = (depth >= 0) & (depth < widths)
    (band,) = bands(mask.T if upright else mask)
    np.testing.assert_allclose(band.widths, widths, atol=1e-6)
    np.testing.assert_allclose(band.positions, np.arange(400) + 0.5)
    assert band.measures["gap_fraction"] == 3 / 8


def test_stray_flaws_neither_tilt_the_edge_nor_widen_the_band():
    clean = wavy_band(5)
    dirty = clean | (np.hypot(Y + 220, X - 230) < 35) | (np.hypot(Y - 90, X) < 6) | (np.hypot(Y + 20, X + 50) < 4)
    assert bands(dirty)[0].measures == pytest.approx(bands(clean)[0].measures, abs=0.01)


def test_holes_reduce_the_area_but_not_the_width():
    mask = np.pad(np.ones((20, 400)), ((50, 50), (0, 0)))
    mask[55:65, 100:140] = 0
    found = bands(mask)[0].measures
    assert [found["width_mean_px"], found["area_per_length_px"]] == pytest.approx([20, 19])


def test_a_crack_of_another_class_is_no_gap():
    mask = np.pad(np.ones((40, 400)), ((50, 50), (0, 0)))
    mask[50:90, 100:106] = 2
    mask[50:70, 200:204] = 2
    (band,) = bands(mask)
    assert band.class_number == 1
    np.testing.assert_allclose(band.widths, 40)


def test_two_layers_are_two_bands_even_along_the_border():
    mask = np.repeat([1, 2, 0], [15, 25, 100])[:, None] * np.ones(300)
    assert [(band.class_number, band.measures["width_mean_px"]) for band in bands(mask)] == [
        (1, pytest.approx(15)),
        (2, pytest.approx(25)),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_simulated_glass_edge(seed):
    mask = glass_edge(np.random.default_rng(seed), (300, 1500))[1]
    widths = mask.sum(axis=0) * SPACING[0]
    found = bands(mask, SPACING)[0].measures
    assert [found["width_mean_mm"], found["width_deviation_mm"]] == pytest.approx(
        [widths.mean(), widths.std()], rel=0.01
    )
    assert found["width_max_mm"] == pytest.approx(widths.max(), abs=1.1 * SPACING[0])


def test_cracks_blobs_and_patches_are_no_bands():
    rng, blobs = np.random.default_rng(0), np.zeros(X.shape, np.uint8)
    for _ in range(60):
        cv2.circle(blobs, rng.integers(0, 600, 2).tolist(), int(rng.integers(4, 20)), 1, -1)
    assert bands(blobs) == []
    assert bands(abs(Y - 12 * np.sin(X / 40)) < 3) == [], "a wandering crack"
    assert bands(abs(Y) < 0.6) == [], "a hairline"
    assert bands((abs(Y) < 10) & (abs(X) < 120)) == [], "a short bar"
    assert bands(np.hypot(Y, X) < 280) == [], "a disc"
    assert bands(np.ones(X.shape)) == []
    assert bands(np.zeros(X.shape)) == []


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 60))
def test_any_mask_gives_sound_bands_or_none(seed, rows, columns):
    rng = np.random.default_rng(seed)
    mask = rng.integers(0, 3, (rows, columns)) * (rng.random((rows, columns)) < rng.random() ** 2)
    mask[rng.integers(rows) :][: rng.integers(10)] = 1
    for band in bands(mask):
        assert 0 < band.measures["width_mean_px"] <= band.measures["width_max_px"] + 1e-9 <= rows + columns


def test_the_oxide_of_real_coatings(real_data):
    paths = sorted(real_data.glob("coating-sem/*/masks/*.png"))
    assert len(paths) == 10
    for path in paths:
        mask = np.array(Image.open(path))
        (band,) = bands(mask)
        thickness = (mask > 0).sum(axis=0)
        assert band.class_number == 1
        assert band.measures["width_mean_px"] == pytest.approx(thickness.mean(), rel=0.03)
        assert band.widths.min() > 0.8 * thickness.min()


def test_real_cracks_and_pores_are_no_bands(real_data):
    paths = [*real_data.glob("road-cracks/test/masks/*"), *real_data.glob("fibsem-cathode/train/masks/*")]
    assert len(paths) > 40
    assert [path.name for path in paths if bands(np.array(Image.open(path)))] == []
