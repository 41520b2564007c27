import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.datasets.audit_content import label_doubts
from flawlens.inference.classification import Calibration, decide

CLASSES = ("background", "good", "crack", "pit")


def decided(probabilities, good=(1,), threshold=0.6):
    known = Calibration(zoom=1, learnt=(1, 2, 3), good=good, mix=(1, 1), bias=(0, 0, 0), most_surprise=2)
    return decide(np.array(probabilities), known, CLASSES, threshold)


@pytest.mark.parametrize(
    ("probabilities", "good", "verdict", "name"),
    [
        ((0.51, 0.49, 0), (1,), "review", "good"),
        ((0, 0.49, 0.51), (), "review", "pit"),
        ((0.5, 0.25, 0.25), (1,), "review", "good"),
        ((0.5, 0.25, 0.25), (), "measured", "good"),
        ((0.7, 0.2, 0.1), (1,), "accept", "good"),
        ((0.2, 0.7, 0.1), (1,), "reject", "crack"),
        ((0.45, 0.45, 0.1), (1, 2), "accept", "good"),
    ],
)
def test_verdicts(probabilities, good, verdict, name):
    overall = decided(probabilities, good)
    assert (overall.verdict, CLASSES[overall.class_number]) == (verdict, name)


def test_a_low_threshold_does_not_accept_what_is_likelier_flawed():
    assert decided((0.4, 0.3, 0.3), threshold=0.2).verdict == "review"


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=3), st.floats(0.05, 0.95))
def test_a_part_is_accepted_only_if_it_is_as_likely_good_as_the_threshold_asks(weights, threshold):
    probabilities = np.divide(weights, sum(weights))
    if decided(probabilities, threshold=threshold).verdict == "accept":
        assert probabilities[0] >= max(threshold, 0.5) - 1e-9


def test_a_label_does_not_vouch_for_itself_even_with_more_features_than_images():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 3
    rows = rng.normal(size=(3, 200))[labels] + rng.normal(size=(60, 200))
    given_labels = labels.copy()
    given_labels[[4, 17]] = 0
    rivals, doubts = label_doubts(rows, given_labels)
    assert np.flatnonzero(doubts > 0).tolist() == [4, 17]
    assert rivals[[4, 17]].tolist() == labels[[4, 17]].tolist()
