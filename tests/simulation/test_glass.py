import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawlens.simulation.glass import glass_edge


@pytest.fixture(scope="module")
def strips():
    return [glass_edge(np.random.default_rng(seed)) for seed in range(5)]


def test_a_seed_repeats(strips):
    np.testing.assert_array_equal(glass_edge(np.random.default_rng(0)), strips[0])


def test_the_mask_is_solid_from_the_contour_to_a_straight_edge_near_the_middle(strips):
    for image, mask in strips:
        assert (image.shape, image.dtype, mask.dtype) == ((500, 4000), np.uint8, np.uint8)
        contour, edge, x = mask.argmax(axis=0), 500 - mask[::-1].argmax(axis=0), np.arange(4000)
        np.testing.assert_array_equal(mask.sum(axis=0), edge - contour)
        assert abs(edge - np.polyval(np.polyfit(x, edge, 1), x)).max() < 1
        assert abs(edge - 250).max() < 50
        assert contour.std() > 5


def test_the_picture_darkens_where_the_mask_begins(strips):
    for image, mask in strips:
        contour, x = mask.argmax(axis=0), np.arange(4000)
        shades = np.array([image[contour + step, x].mean() for step in range(-5, 6)])
        assert np.diff(shades).argmin() in (3, 4)


def test_strips_differ_in_width_and_exposure(strips):
    assert np.ptp([mask.sum() / 4000 for _, mask in strips]) > 20
    assert np.ptp([np.median(image) for image, _ in strips]) > 25


def test_even_the_best_threshold_for_each_strip_fails(strips):
    for image, mask in strips:
        hits, false = (np.cumsum(np.bincount(image[mask == value], minlength=256)) for value in (1, 0))
        assert (hits / (mask.sum() + false)).max() < 0.8


@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(32, 200), st.integers(32, 400))
def test_any_shape(seed, rows, columns):
    image, mask = glass_edge(np.random.default_rng(seed), (rows, columns))
    assert image.shape == mask.shape == (rows, columns)
    assert mask.any(axis=0).all()
