import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.report.pictures import scaled, shrink_marks, viewable


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_deep_pixels_use_the_whole_grey_range_despite_a_hot_pixel(dtype):
    pixels = np.tile(np.linspace(1000, 1400, 101), (100, 1)).astype(dtype)
    pixels[0, 0] = 30_000
    assert viewable(pixels)[1, ::50].tolist() == pytest.approx([0, 127, 255], abs=1)


@given(st.integers(0, 96), st.integers(0, 210), st.floats(0.01, 1))
def test_a_single_pixel_survives_any_reduction(y, x, scale):
    mask = np.zeros((97, 211), np.uint8)
    mask[y, x] = 2
    assert shrink_marks(mask, scaled(mask.shape, scale)).max() == 2
