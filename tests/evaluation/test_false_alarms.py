import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from flawlens.evaluation.anomaly import auroc
from flawlens.evaluation.false_alarms import calibrate, calibration_basis, threshold_for

levels = st.lists(st.integers(0, 229), min_size=1, max_size=40)


@given(levels, levels)
def test_auroc_is_the_rank_statistic(sound, flawed):
    expected = mannwhitneyu(flawed, sound, method="asymptotic").statistic / (len(sound) * len(flawed))
    assert auroc(*(np.bincount(each, minlength=256) for each in (sound, flawed))) == pytest.approx(expected)


@given(levels)
def test_with_too_few_parts_the_threshold_just_passes_them_all(own):
    names = list(map(str, range(len(own))))
    threshold, calibration = calibrate(np.divide(own, 255), names, names, 0.01)
    assert max(own) < 255 * threshold < max(own) + 1
    assert own[int(next(iter(calibration["oddest"])))] == max(own)
    assert "TOO FEW PARTS" in calibration_basis(calibration)


@pytest.mark.parametrize(("parts", "rate"), [(19, 0.05), (40, 0.1)])
def test_new_parts_raise_false_alarms_at_the_chosen_rate_although_their_views_are_alike(parts, rate):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(parts), 4).astype(str)

    def scores(count):
        return (rng.normal(0.5, 0.1, count).repeat(4) + rng.normal(0, 0.02, 4 * count)).clip(0, 1)

    alarms = [np.mean(scores(100) > threshold_for(scores(parts), groups, rate)) for _ in range(300)]
    assert 0.6 * rate < np.mean(alarms) <= rate


def test_a_part_with_many_views_counts_once():
    scores, groups = [0.2] * 39 + [0.8] * 100, [*map(str, range(39)), *["odd"] * 100]
    assert threshold_for(scores, groups, 0.05) == pytest.approx(0.2, abs=0.003)


def test_a_gross_flaw_among_the_good_parts_does_not_let_gross_flaws_pass():
    names = list(map(str, range(20)))
    threshold, calibration = calibrate([0.5] * 19 + [1.0], names, names, 0.05)
    assert threshold == 0.9
    assert "STARK FLAWS seem to show in 1 image." in calibration_basis(calibration)
