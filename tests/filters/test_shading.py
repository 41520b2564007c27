import numpy as np
import pytest
from scipy import ndimage

from flawlens.filters.specimen import find_specimen

SHAPE = (40, 72, 72)
WHOLE = tuple(slice(0, length) for length in SHAPE)


def material(grain=0.0):
    """Air is 0 and the material 100."""
    rng = np.random.default_rng(0)
    texture = ndimage.gaussian_filter(rng.normal(size=SHAPE), 2)
    pixels = 100 + rng.normal(0, 2, SHAPE) + grain * texture / texture.std()
    pixels[8:16, 8:16, 8:16] = 0
    return pixels.astype(np.float32)


def test_cupping_and_a_drift_along_z_are_removed():
    z, y, _ = np.indices(SHAPE)
    pixels = material() + 0.6 * (z - 20) + 0.01 * (y - 36) ** 2
    flat = find_specimen(pixels).shading.removed_from(pixels)
    assert pixels[:, 20:].std() > 7
    assert flat[WHOLE][:, 20:].std() < 2.5
    part = (slice(3, 9), slice(30, 72), slice(5, 6))
    assert np.array_equal(flat[part], flat[WHOLE][part])


@pytest.mark.parametrize("start", [0, 25])
def test_a_wide_half_filled_crack_is_not_taken_for_shading(start):
    pixels = material()
    pixels[:, :, start : start + 22] /= 2
    assert find_specimen(pixels).shading.removed_from(pixels) is pixels


def test_even_material_gets_more_gain_than_coarse():
    even, coarse = (find_specimen(material(grain)).shading.gain for grain in (1, 20))
    assert coarse < 1 < 2 < even
