import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from flawlens.datasets import Box
from flawlens.evaluation.boxes import USUAL_THRESHOLD, choose_box_thresholds, score_boxes, summarise_boxes
from flawlens.evaluation.pod import summarise_pod
from flawlens.evaluation.qualification import statements
from flawlens.evaluation.wording import describe
from flawlens.findings import Finding

CLASSES = ("background", "pore", "crack")


def call(score, y, x, side=10, number=1):
    return Finding(number, score, (y, x), (y + side, x + side), {})


def flaw(y, x, side=10, number=1):
    return Box(number, (y, x), (y + side, x + side))


def scored(images):
    return [score_boxes(calls, truth, class_count=3, spacing=None) for calls, truth in images]


def random_image(rng):
    """On a coarse grid and with coarse scores, so that ties and sizes on a boundary are common."""
    truth = [
        flaw(*(8 * rng.integers(0, 6, 2)).tolist(), int(rng.choice([16, 24, 32, 40, 96, 104])), int(rng.integers(1, 3)))
        for _ in range(rng.integers(0, 7))
    ]
    calls = []
    for box in [*truth, flaw(0, 0)] * int(rng.choice([0, 1, 3, 45])):
        y, x, side = (np.array([*box.start, box.stop[0] - box.start[0]]) + 4 * rng.integers(-1, 2, 3)).tolist()
        calls.append(call(rng.integers(1, 20) / 20, y, x, side, box.class_number))
    return calls, truth


def coco_of(boxes_by_image):
    coco = COCO()
    boxes = [(image, box) for image, each in enumerate(boxes_by_image) for box in each]
    coco.dataset = {
        "images": [{"id": image} for image in range(len(boxes_by_image))],
        "categories": [{"id": 1}, {"id": 2}],
        "annotations": [
            {"id": number, "image_id": image, "category_id": box.class_number, "iscrowd": 0}
            | {"bbox": [*box.start[::-1], side := box.stop[0] - box.start[0], side], "area": side**2}
            | {"score": getattr(box, "score", 0)}
            for number, (image, box) in enumerate(boxes, start=1)
        ],
    }
    coco.createIndex()
    return coco


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**32))
def test_ap_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    images = [random_image(rng) for _ in range(3)]
    peer = COCOeval(coco_of([truth for _, truth in images]), coco_of([calls for calls, _ in images]), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    summary = summarise_boxes(scored(images), CLASSES, (0.5, 0.5))
    ours = [summary[key] for key in ("ap", "ap50", "ap75")]
    for size in ("small", "medium", "large"):
        aps = [each["by_size"][size]["ap"] for each in summary["classes"].values() if each["by_size"][size]["flaws"]]
        ours.append(np.mean(aps) if aps else None)
    assert [-1 if value is None else value for value in ours] == pytest.approx(peer.stats[:6], abs=1e-9)


def test_an_image_with_more_flaws_than_cocos_limit_can_score_in_full():
    places = range(0, 3000, 20)
    images = [([call(0.9, 0, x) for x in places], [flaw(0, x) for x in places])]
    summary = summarise_boxes(scored(images), CLASSES, (0.5, 0.5))
    assert summary["ap50"] == 1
    assert "over 100 flaws" in describe(summary)


def test_a_tight_call_in_a_loose_label_is_a_hit_and_a_call_over_everything_is_not():
    images = [([call(0.9, 15, 15, 6)], [flaw(0, 0, 40)]), ([call(0.9, 0, 0, 200)], [flaw(50, 50)])]
    pore = summarise_boxes(scored(images), CLASSES, (0.5, 0.5))["classes"]["pore"]
    assert (pore["found"], pore["missed"], pore["false_calls"], pore["ap50"]) == (1, 1, 1, 0)


def test_groups_are_scored_apart_and_give_the_intervals():
    good, bad = ([call(0.9, 0, 0)], [flaw(0, 0)]), ([call(0.95, 50, 50)], [flaw(0, 0)])
    summary = summarise_boxes(scored([good] * 8 + [bad] * 4), CLASSES, (0.5, 0.5), groups=list("aabbccddeeff"))
    assert [group["ap50"] for group in summary["by_group"].values()] == [1, 1, 1, 1, 0, 0]
    low, high = summary["intervals"]["ap50"]
    assert low < summary["ap50"] < high
    assert summary["classes"]["crack"]["ap50"] is None
    json.dumps(summary, allow_nan=False)


def test_a_small_call_in_a_large_flaw_is_found_but_undersized():
    calls = [call(0.9, 5, 5), call(0.1, 0, 0, 60), call(0.9, 100, 100, 30)]
    scores = scored([(calls, [flaw(0, 0, 60), flaw(100, 100, 60), flaw(200, 200)])])
    summary = summarise_boxes(scores, CLASSES, (0.3, 0.3))
    assert [summary["classes"]["pore"][key] for key in ("found", "undersized", "missed")] == [2, 1, 1]
    said = statements(summary | {"pod": summarise_pod(scores, CLASSES, (0.3, 0.3), ["part"])})
    assert said["Sizing of pore"].startswith("1 of the 2 found")


def test_the_threshold_lies_between_flaws_and_false_calls():
    images = [([call(0.8, 0, 0), call(0.55, 50, 50)], [flaw(0, 0)])] * 30
    pore, crack = choose_box_thresholds(scored(images), 3)
    assert 0.6 < pore < 0.75
    assert crack == USUAL_THRESHOLD


@pytest.mark.parametrize("groups", [["A"] * 30, ["A"] * 26 + list("BCDE")])
def test_one_part_may_lower_the_threshold_but_hardly_raise_it(groups):
    clear = [([call(0.9, 0, 0), call(0.6, 50, 50)], [flaw(0, 0)])] * 30
    faint = [([call(0.2, 0, 0)], [flaw(0, 0)])] * 30
    assert USUAL_THRESHOLD < choose_box_thresholds(scored(clear), 3, groups)[0] < 0.45
    assert choose_box_thresholds(scored(faint), 3, groups)[0] < 0.2


def test_the_threshold_takes_a_false_call_for_a_flaw():
    images = [([call(0.8, 0, 0), call(0.2, 20, 20), call(0.25, 50, 50)], [flaw(0, 0), flaw(20, 20)])] * 30
    assert choose_box_thresholds(scored(images), 3)[0] <= 0.2


def test_one_flaw_moves_the_threshold_little():
    assert choose_box_thresholds(scored([([call(0.95, 0, 0)], [flaw(0, 0)])]), 3)[0] == pytest.approx(0.35, abs=0.1)
