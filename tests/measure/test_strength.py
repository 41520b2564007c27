import numpy as np
import pytest

from flawlens.errors import UsageError
from flawlens.measure.strength import Specimen, calibrate


def specimens(measures, strengths, groups=None):
    groups = range(len(strengths)) if groups is None else groups
    return [
        Specimen((), group, strength, {f"m{number}": value for number, value in enumerate(row)})
        for row, strength, group in zip(measures, strengths, groups, strict=True)
    ]


@pytest.mark.parametrize("logarithmic", [False, True])
def test_a_known_relation_is_recovered(logarithmic):
    rng = np.random.default_rng(0)
    measures = rng.uniform(0.1, 1, (40, 5))
    term = np.log(measures[:, 3]) if logarithmic else measures[:, 3]
    fit = calibrate(specimens(measures, 70 - 30 * term + rng.normal(0, 0.5, 40)))
    assert (fit.relation.measure, fit.relation.logarithmic, fit.predicts) == ("m3", logarithmic, True)
    assert [fit.relation.intercept, fit.relation.slope] == pytest.approx([70, -30], abs=0.7)
    assert fit.rmse == pytest.approx(0.5, rel=0.25)


def test_a_held_out_prediction_does_not_depend_on_its_groups_strengths():
    rng = np.random.default_rng(1)
    measures, strengths, groups = rng.uniform(1, 2, (20, 5)), rng.normal(60, 5, 20), np.arange(20) // 2
    measures[:2, 4] = 9
    before = calibrate(specimens(measures, strengths, groups))
    after = calibrate(specimens(measures, strengths + 500 * (groups == 0), groups))
    assert before.relation.measure != after.relation.measure
    np.testing.assert_array_equal(after.held_out[:2], before.held_out[:2])


def test_noise_is_seldom_taken_for_a_relation():
    rng = np.random.default_rng(2)
    fits = [calibrate(specimens(rng.uniform(1, 2, (12, 5)), rng.normal(60, 5, 12))) for _ in range(40)]
    assert sum(fit.predicts for fit in fits) <= 4
    assert np.mean([fit.rmse / fit.rmse_of_mean for fit in fits]) > 1


def test_intervals_hold_new_specimens_as_often_as_they_say():
    rng, inside = np.random.default_rng(3), []
    for _ in range(30):
        measures = rng.uniform(1, 2, (215, 3))
        strengths = 100 - 30 * measures[:, 1] + rng.normal(0, 3, 215)
        fit = calibrate(specimens(measures[:15], strengths[:15]))
        new = measures[15:, int(fit.relation.measure[1])]
        inside.append(abs(fit.relation(new) - strengths[15:]) <= fit.margin(new))
    assert 0.93 < np.mean(inside) < 0.98


def test_too_few_groups_or_nothing_that_varies():
    measures, strengths = np.arange(1.0, 22)[:, None], np.arange(50.0, 71)
    with pytest.raises(UsageError, match=r"takes 8 .* not 7"):
        calibrate(specimens(measures, strengths, np.arange(21) // 3))
    with pytest.raises(UsageError, match="same strength or the same band"):
        calibrate(specimens(measures * 0 + 0.1, strengths))
