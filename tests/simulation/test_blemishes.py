import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from flawlens.simulation.blemishes import add_blemishes


@settings(max_examples=20)
@given(st.integers(0, 2**16), st.sampled_from([1, 3, 4]))
def test_an_image_changes_where_it_is_marked_and_nowhere_far_from_that(seed, channels):
    rng = np.random.default_rng(seed)
    image, donor = (rng.standard_normal((*shape, channels), np.float32) for shape in ((160, 240), (48, 64)))
    spoilt, marks = add_blemishes(rng, image, donor)
    changed = np.abs(spoilt - image).max(-1)
    assert spoilt.dtype == np.float32
    assert changed[marks > 0].all()
    assert changed[cv2.dilate(marks, np.ones((41, 41), np.uint8)) == 0].max(initial=0) < 0.01
