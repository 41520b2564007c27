import json

import numpy as np
import pytest
from scipy.special import expit

from flawlens.evaluation.agreement import summarise_verdicts
from flawlens.evaluation.pod import detection_curve

# Depth in thousandths of an inch : hits / trials. The hit/miss example in the tests of JASP's quality control module.
EXAMPLE = """4:0/1 6:0/3 8:0/3 10:0/6 12:0/5 14:0/2 16:1/2 18:2/4 19:4/6 21:5/6 23:1/2 25:5/6 27:4/4 29:3/3 31:3/3
33:4/5 35:1/1 37:4/4 39:4/4 41:5/5 43:4/4 45:2/2 47:6/6 49:6/6 51:1/1 53:2/2 55:1/1 57:3/3 58:4/4 60:2/2 62:3/3 64:2/2
66:1/1 68:3/3 76:1/1 84:1/1 97:1/1 100:0/1"""


def example():
    rows = [map(int, entry.replace("/", ":").split(":")) for entry in EXAMPLE.split()]
    sizes, found = zip(*((size, n < hits) for size, hits, trials in rows for n in range(trials)), strict=True)
    return np.array(sizes) / 1000, np.array(found)


def simulated(rng, count, a50=5.0, slope=3.0):
    sizes = np.exp(rng.uniform(0, 4, count))
    return sizes, rng.random(count) < expit(slope * np.log(sizes / a50))


def test_the_worked_example():
    curve = detection_curve(*example())
    assert curve["coefficients"] == pytest.approx([17.65732, 4.39008], abs=1e-4)
    sizes = [curve[key] for key in ("a50", "a90", "a90_95", "a90_95_wald")]
    assert sizes == pytest.approx([0.01792, 0.02955, 0.03577, 0.03702], abs=1e-5)
    assert np.interp(curve["a90_95"], curve["curve"]["size"], curve["curve"]["lower"]) == pytest.approx(0.9, abs=2e-3)
    json.dumps(curve, allow_nan=False)


def test_29_of_29_show_90_95():
    curve = detection_curve(np.full(29, 2.0), np.ones(29, bool))
    assert curve["found_share_at_least"] == pytest.approx(0.902, abs=1e-3)


def test_the_bound_covers_the_true_a90_about_19_times_in_20():
    rng = np.random.default_rng(0)
    bounds = [detection_curve(*simulated(rng, 120))["a90_95"] or np.inf for _ in range(100)]
    assert 88 <= sum(bound >= 5 * 9 ** (1 / 3) for bound in bounds) <= 99


SIZES = np.arange(1.0, 201)


@pytest.mark.parametrize(
    ("sizes", "found", "reason"),
    [
        (SIZES[:0], SIZES[:0] > 0, "at least 60"),
        (SIZES[:59], SIZES[:59] % 2 == 0, "at least 60"),
        (SIZES, SIZES > 0, "every flaw was found"),
        (SIZES, SIZES < 0, "no flaw was found"),
        (SIZES, SIZES > 30, "do not overlap"),
        (np.ones(200), SIZES > 30, "the same size"),
        (SIZES, SIZES < 30, "not found more often"),
        (SIZES, (SIZES < 30) | (SIZES == 50), "not found more often"),
        (SIZES, (SIZES > 30) & (SIZES % 2 == 0), "does not reach 90%"),
    ],
)
def test_it_declines_what_the_data_cannot_support(sizes, found, reason):
    curve = detection_curve(sizes, found)
    assert curve["a90_95"] is None and reason in curve["declined"]
    json.dumps(curve, allow_nan=False)


def test_a_curve_that_the_largest_flaws_contradict_gives_no_bound():
    sizes, found = simulated(np.random.default_rng(1), 1000)
    found[np.argsort(sizes)[-25:]] = False
    assert "largest flaws were found" in detection_curve(sizes, found)["declined"]


def test_repeated_views_shrink_the_plain_bound_but_not_the_one_over_parts():
    sizes, found = simulated(np.random.default_rng(2), 150)
    once = detection_curve(sizes, found)
    repeated = detection_curve(sizes.repeat(10), found.repeat(10), np.arange(150).repeat(10))
    assert repeated["a90_95"] < 0.9 * once["a90_95"]
    assert repeated["a90_95_over_parts"] == pytest.approx(once["a90_95"], rel=0.1)


def test_a_review_is_neither_an_escape_nor_a_false_reject():
    pairs = ["accept reject", "review reject", "reject reject", "reject accept", "review accept"]
    counts = summarise_verdicts([*((str(n), *pair.split()) for n, pair in enumerate(pairs)), ("x", "error", None)])
    assert (counts["escapes"]["names"], counts["escapes"]["among"]) == (["0"], 3)
    assert (counts["false_rejects"]["names"], counts["reviews"], counts["unsettled"]) == (["3"], 2, 1)
