import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from flawlens.blocks import blocks
from flawlens.filters.resampling import enlarged, reduced, scaled, subdivisions

triples = st.tuples(*[st.integers(1, 4)] * 3)


@given(triples, triples, st.integers(2, 7))
def test_any_window_is_that_of_the_linear_zoom(shape, factors, size):
    coarse = np.random.default_rng(0).random(shape)
    whole = ndimage.zoom(coarse, factors, order=1, mode="nearest", grid_mode=True)
    for block in blocks(whole.shape, size):
        np.testing.assert_allclose(enlarged(coarse, factors, block.core), whole[block.core], atol=1e-6)


@given(triples)
def test_reducing_in_blocks_equals_reducing_the_whole(factors):
    fine = np.random.default_rng(0).integers(255, size=(7, 9, 10), dtype=np.uint8)
    whole = reduced(fine, factors)
    assert np.isclose(whole[0, 0, 0], fine[*map(slice, factors)].mean())
    for block in blocks(whole.shape, 2):
        np.testing.assert_array_equal(reduced(fine[scaled(block.core, factors)], factors), whole[block.core])


def test_only_long_voxels_are_subdivided():
    assert subdivisions((0.5, 0.318, 0.318), 3) == subdivisions(None, 3) == (1, 1, 1)
    assert subdivisions((0.3, 0.1, 0.1), 3) == (3, 1, 1)
