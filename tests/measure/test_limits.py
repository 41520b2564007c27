import re
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawlens.errors import UsageError
from flawlens.findings import Finding
from flawlens.measure.boxes import measure_boxes
from flawlens.measure.regions import measure_regions
from flawlens.measure.rules.distances import closest_pair
from flawlens.measure.rules.flaws import Flaws
from flawlens.measure.rules.limits import Limits
from flawlens.measure.rules.schema import Rules
from flawlens.measure.rules.verdicts import judge

CLASSES = ("background", "pore", "crack")
GRID = (100, 200)
HUB = {"name": "hub", "unit": "px", "x": [0, 50], "y": [0, 40]}


def boxes(*rows, spacing=(0.1, 0.1)):
    """Each row is (class number, y, x, height, width)."""
    rows = np.reshape(rows, (-1, 5))
    corners = np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:]])
    return Flaws(measure_boxes(corners, rows[:, 0], np.ones(len(rows)), grid=GRID, spacing=spacing), None, 2)


def masked(mask):
    return Flaws(measure_regions(mask, spacing=(0.1, 0.1)), mask, 2)


def judged(flaws, *, zones=(), image="a.png", grid=GRID, spacing=(0.1, 0.1), **rule):
    rules = Rules({"zone": list(zones), "rule": [{"name": "R"} | rule]}, CLASSES)
    return judge(Limits(rules, image, grid, spacing), flaws)


THREE = boxes((1, 10, 10, 3, 30), (1, 17, 43, 10, 10), (2, 80, 150, 2, 2))


@pytest.mark.parametrize(
    ("key", "met", "broken", "words"),
    [
        ("max_count", 3, 2, "3 flaws, at most 2 allowed"),
        ("max_length", "3 mm", "2999 um", "pore at x=25 y=11 has length 3000 um, at most 2999 um"),
        ("max_length", "30px", "29 px", "length 30 px"),
        ("max_width", "1 mm", "0.03 in", "width 0.0394 in"),
        ("max_area", "1 mm²", "0.99 mm^2", "area 1 mm², at most 0.99 mm²"),
        ("max_total_area", "194 px", "1.9 mm2", "total area 1.94 mm²"),
        ("max_total_area", "0.97 %", "0.9%", "total area 0.97 %"),
        ("min_distance", "0.5 mm", "5.1 px", "are 5 px apart, at least 5.1 px needed"),
    ],
)
def test_a_flaw_on_its_limit_passes_and_one_beyond_is_named(key, met, broken, words):
    assert judged(THREE, **{key: met}).verdict == "accept"
    assert judged(boxes(), **{key: broken}).verdict == "accept"
    judgement = judged(THREE, **{key: broken})
    assert (judgement.verdict, judgement.rule) == ("reject", "R") and words in judgement.reason


@pytest.mark.parametrize(
    ("scope", "count"),
    [
        ({"classes": "crack"}, 1),
        ({"ignore_below": "1 mm"}, 2),
        ({"zone": "hub", "zones": [HUB]}, 2),
        ({"zone": "hub", "zones": [HUB | {"unit": "mm", "x": [0, 4.3]}]}, 1),
        ({"outside": "hub", "zones": [HUB]}, 2),
        ({"zone": "hub", "zones": [HUB, HUB | {"x": [140, 999], "y": None}]}, 3),
        ({"zone": "hub", "zones": [{"name": "hub", "unit": "px", "polygon": [[0, 0], [55, 0], [0, 55]]}]}, 1),
        ({"zone": "hub", "zones": [HUB | {"images": "A.*"}, HUB | {"y": [0, 100], "x": None, "images": "b*"}]}, 2),
    ],
)
def test_a_rule_counts_the_flaws_in_its_scope(scope, count):
    assert len(judged(THREE, max_count=0, image="top/a.png", **scope).breaches[0].numbers) == count


def test_an_image_that_no_rule_applies_to_is_not_accepted():
    assert judged(boxes(), max_count=0, images="*_top.png").verdict == "review"


@pytest.mark.parametrize(
    ("image", "verdict"), [("1_top.png", "accept"), ("1_side.png", "accept"), ("1-top.png", "review")]
)
def test_a_renamed_view_cannot_slip_past_its_zone(image, verdict):
    book = {
        "other_images": "*_side.png",
        "zone": [HUB | {"images": "*_top.png"}],
        "rule": [{"name": "Hub", "zone": "hub", "max_count": 0}, {"name": "All", "max_count": 5}],
    }
    assert judge(Limits(Rules(book, CLASSES), image, GRID, None), boxes()).verdict == verdict


def test_a_mask_is_judged_by_its_pixels_and_not_by_its_box():
    mask = np.zeros(GRID, np.uint8)
    mask[np.arange(100), 120 - np.arange(100)] = 2
    assert judged(masked(mask), max_count=0, zone="hub", zones=[HUB]).verdict == "accept"
    mask[5:8, 30:33] = 2
    assert judged(masked(mask), min_distance="5 mm").verdict == "accept"
    assert judged(masked(mask), min_distance="6 mm").verdict == "reject"


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.floats(0.5, 60))
def test_the_closest_pair_is_that_of_comparing_all_pixels(seed, reach):
    rng, mask, pitch = np.random.default_rng(seed), np.zeros((40, 40), np.uint8), np.array([1, 1.5])
    for y, x, height, width in rng.integers((0, 0, 1, 1), (40, 40, 12, 6), (6, 4)):
        mask[y : y + height, x : x + width] = 1
    flaws = masked(mask)
    numbers = np.arange(len(flaws.findings))
    gaps = [
        np.linalg.norm((np.abs(one[:, None] - other) - 1).clip(0) * pitch, axis=-1).min()
        for one, other in combinations(map(flaws.pixels, numbers), 2)
    ]
    pair = closest_pair(flaws, numbers, pitch, reach)
    assert (pair[0] if pair else reach) == pytest.approx(min([*gaps, reach]))


def test_a_hundred_thousand_flaws_under_a_wide_limit():
    y, x = np.indices((250, 400)).reshape(2, -1) * 10
    x[-1] -= 4
    flaws = Flaws(
        [Finding(1, 1, (a, b), (a + 3, b + 3), {}) for a, b in zip(y.tolist(), x.tolist(), strict=True)], None, 2
    )
    assert "are 0.3 mm apart" in judged(flaws, min_distance="500 mm", grid=(2500, 4000)).reason


def test_a_volume_has_three_axes():
    def pore(z, aperture):
        return Finding(1, 1, (z, 5, 5), (z + 2, 7, 7), {"volume_mm3": 8.0, "aperture_max_mm": aperture})

    flaws, volume = Flaws([pore(0, 2.0), pore(10, np.nan)], None, 3), {"grid": (20, 20, 20), "spacing": (1, 1, 1)}
    assert "are 8 mm apart" in judged(flaws, min_distance="9 mm", **volume).reason
    assert judged(flaws, max_total_volume="0.19 %", **volume).verdict == "reject"
    deep = {"zone": "deep", "zones": [{"name": "deep", "unit": "mm", "z": [2, 20]}]}
    assert judged(flaws, max_count=0, **deep, **volume).breaches[0].numbers == [1]
    assert judged(flaws, max_width="5 mm", **volume).verdict == "review"
    with pytest.raises(UsageError, match="Use max_volume"):
        judged(flaws, max_area="5 mm2", **volume)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"max_lenght": "3 mm"}, "rule[1].max_lenght is not a setting. Did you mean max_length"),
        ({"max_length": 3}, "rule[1].max_length is 3: write a length in quotes"),
        ({"max_length": "1,500 mm"}, "rule[1].max_length is '1,500 mm'"),
        ({"max_area": "3 mm"}, "rule[1].max_area is '3 mm': that is not the unit of an area"),
        ({"max_count": True}, "rule[1].max_count"),
        ({"ignore_below": "1 mm"}, "rule[1] limits nothing"),
        ({"max_count": 0, "classes": ["pores"]}, "rule[1].classes has 'pores', which is no flaw class"),
        ({"max_count": 0, "zone": "hup", "zones": [HUB]}, "rule[1].zone has 'hup', which is no [[zone]]"),
        ({"max_count": 0, "zones": [HUB]}, "zone[1] is in no rule"),
        ({"max_count": 0, "zone": "hub", "zones": [{"name": "hub", "x": [0, 5]}]}, "zone[1].unit is missing"),
        ({"max_count": 0, "zone": "hub", "zones": [HUB | {"x": [9, 5]}]}, "zone[1].x is [9, 5]: the lower number"),
        ({"max_count": 0, "zone": "hub", "zones": [HUB | {"y": [100, 150]}]}, "zone[1] (hub) lies outside a.png"),
        ({"max_count": 0, "zone": "hub", "zones": [HUB | {"unit": "mm"}], "spacing": None}, "zone[1] is in mm"),
        ({"max_length": "3 px", "spacing": (0.1, 0.2)}, "rule[1].max_length is in px, but"),
    ],
)
def test_a_mistake_is_named_by_its_key(rule, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        judged(boxes(), **rule)


def test_the_stored_rules_read_back_with_the_same_hash():
    stored = Rules({"zone": [HUB], "rule": [{"name": "R", "zone": "hub", "max_area": "2.5µm2"}]}, CLASSES).describe()
    assert Rules(stored["content"], CLASSES).describe() == stored
