import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from flawlens.measure.growth import overlaps


@settings(max_examples=20)
@given(seed=st.integers(0, 99), shift=st.tuples(*[st.integers(-3, 3)] * 3), block_size=st.integers(5, 16))
def test_overlaps_are_those_of_plain_labelling_at_any_block_size(seed, shift, block_size):
    earlier, later = (np.random.default_rng(seed).random((2, 9, 11, 12)) < 0.1).view(np.uint8)
    old, new = (ndimage.label(mask, np.ones((3, 3, 3)))[0] for mask in (earlier, later))
    old = ndimage.shift(old, shift, order=0)
    pairs, voxels = np.unique(np.stack([old, new])[:, (old > 0) & (new > 0)] - 1, axis=1, return_counts=True)
    found = overlaps(earlier, later, shift, tick=lambda: None, block_size=block_size)
    np.testing.assert_equal(found, (*pairs, voxels))
