from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flawlens.measure.boxes import SAME_FLAW, measure_boxes, merge_duplicates


def iou(first, second):
    shared = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0).prod()
    return shared / ((first[2:] - first[:2]).prod() + (second[2:] - second[:2]).prod() - shared)


def test_proposals_for_one_flaw_become_one_box_with_the_best_score_and_class():
    boxes = np.array([[10, 10, 30, 30], [11, 10, 31, 30], [10, 10, 30, 31], [14, 14, 20, 20], [10, 30, 30, 50.0]])
    merged, classes, scores = merge_duplicates(boxes, np.array([1, 1, 2, 1, 1]), np.array([0.9, 0.9, 0.8, 0.7, 0.3]))
    np.testing.assert_allclose(merged, [[10.5, 10, 30.5, 30], [10, 30, 30, 50]])
    assert (classes.tolist(), scores.tolist()) == ([1, 1], [0.9, 0.3])


@given(st.integers(0, 10_000), st.integers(0, 60))
def test_no_duplicates_are_left_and_the_order_does_not_matter(seed, count):
    rng = np.random.default_rng(seed)
    start = rng.uniform(0, 100, (count, 2))
    boxes, scores = np.hstack([start, start + rng.uniform(2, 60, (count, 2))]), rng.random(count)
    classes, order = np.ones(count, int), rng.permutation(count)
    merged, _, kept = merge_duplicates(boxes, classes, scores)
    np.testing.assert_allclose(merge_duplicates(boxes[order], classes, scores[order])[0], merged)
    assert all(iou(*pair) <= SAME_FLAW for pair in combinations(boxes[np.isin(scores, kept)], 2))
    assert max(kept, default=0) == max(scores, default=0)


def test_a_box_is_measured_with_unequal_pixel_sizes():
    (box,) = measure_boxes(
        np.array([[0.2, 4.6, 10, 25]]), np.array([1]), np.array([0.5]), grid=(50, 50), spacing=(1, 0.1)
    )
    assert (box.start, box.stop) == ((0, 5), (10, 25))
    expected = {"area_mm2": 20, "length_mm": 10, "width_max_mm": 2, "x_centre_px": 14.5, "y_centre_px": 4.5}
    assert box.measures == expected | {"touches_border": 1}
