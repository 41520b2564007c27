import numpy as np
import pytest
from scipy import stats

from flawlens.evaluation.study import Run, Trial, compare_trials, doubling_gain, judge_labels, noise, standing


def trial(name, scores, *, margin=None, split=1, images=10):
    runs = [
        Run("", 0, "diverged") if s is None else Run("", 0, "scored", s, margin and (s - margin, s + margin))
        for s in scores
    ]
    return Trial(name, {}, {}, split, "", images, runs)


def curve(*scores):
    return [trial("", each, images=10 * 2**step) for step, each in enumerate(scores)]


def test_noise_between_repeats_is_tukeys():
    samples = [[0.70, 0.72, 0.69], [0.60, 0.66], [0.68, 0.71, 0.73]]
    trials, interval = [trial("", each) for each in samples], stats.tukey_hsd(*samples).confidence_interval()
    assert noise(trials, *trials[:2]) == pytest.approx((interval.high - interval.low)[0, 1] / 2)


def test_equal_settings_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    studies = [[trial("", rng.normal(0.6, 0.03, 2).tolist()) for _ in range(8)] for _ in range(200)]
    assert np.mean(["All differences are within noise" in compare_trials(each, "AP") for each in studies]) > 0.92


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        ([trial("a", [0.5, 0.51]), trial("b", [0.7, 0.71])], "0.705, came from b. Its lead is larger"),
        ([trial("a", [0.5], margin=0.1), trial("b", [0.6], margin=0.1)], "within noise"),
        ([trial("a", [0.5]), trial("b", [0.6])], "unknown"),
        ([trial("a", [0.5, 0.51], margin=0.2), trial("b", [0.7, 0.71], margin=0.2, split=2)], "within noise"),
        ([trial("a", [0.0, 0.0]), trial("b", [0.01, 0.01])], "more time"),
    ],
)
def test_the_conclusion_allows_for_noise(trials, words):
    assert words in compare_trials(trials, "AP")


def test_a_variant_that_diverged_once_does_not_win():
    trials = [trial("wild", [0.9, None]), trial("calm", [0.5, 0.6])]
    assert [standing(trials, each) for each in trials] == ["diverged", "highest"]


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        (curve([0.3, 0.31], [0.4, 0.41], [0.5, 0.51]), "probably help"),
        (curve([0.2, 0.2], [0.7, 0.71], [0.7, 0.71], [0.7, 0.71]), "hardly help"),
        (curve([0.3, 0.5], [0.6, 0.35], [0.4, 0.6]), "cannot tell"),
        (curve([0.3], [0.6]), "too few runs"),
        (curve([0.0, 0.0], [0.0, 0.0]), "more time"),
    ],
)
def test_a_learning_curve_is_put_in_words(trials, words):
    assert words in judge_labels(trials, "AP")


def test_the_gain_is_per_doubling():
    assert doubling_gain(curve([0.3], [0.4], [0.5]))["gain"] == pytest.approx(0.1)
