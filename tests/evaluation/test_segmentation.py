import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from flawlens.evaluation.segmentation import score_image, summarise
from flawlens.evaluation.wording import describe

CLASSES = ("background", "pit", "crack")


def blank(shape=(100, 100)):
    return np.zeros(shape, np.uint8)


def pit_scores(predicted, truth, valid=None, **options):
    return summarise([score_image(predicted, truth, valid, class_count=2, **options)], CLASSES[:2])["classes"]["pit"]


def blotches(rng, shape):
    return np.digitize(ndimage.gaussian_filter(rng.normal(size=shape), 1), [0.05, 0.15]).astype(np.uint8)


@given(st.integers(0, 1000), st.sampled_from([(30, 40), (8, 14, 12)]), st.integers(0, 3))
def test_pixel_scores_equal_their_definitions(seed, shape, tolerance):
    rng = np.random.default_rng(seed)
    pairs = [(blotches(rng, shape), blotches(rng, shape)) for _ in range(2)]
    summary = summarise([score_image(*pair, None, class_count=3, tolerance=tolerance) for pair in pairs], CLASSES)

    predicted, truth = np.stack(pairs, axis=1)
    window = (1, *[2 * tolerance + 1] * len(shape))
    for number in (1, 2):
        called, true, scores = predicted == number, truth == number, summary["classes"][CLASSES[number]]
        precision = ndimage.maximum_filter(true, window)[called].mean()
        recall = ndimage.maximum_filter(called, window)[true].mean()
        assert scores["iou"] == pytest.approx((called & true).sum() / (called | true).sum())
        assert scores["dice"] == pytest.approx(2 * (called & true).sum() / (called.sum() + true.sum()))
        assert scores["f1"] == pytest.approx(2 * precision * recall / max(precision + recall, 1e-9))
        assert scores["flaws"] == sum(ndimage.label(mask, np.ones([3] * len(shape)))[1] for mask in true)
    assert summary["mean_iou"] == pytest.approx(np.mean([scores["iou"] for scores in summary["classes"].values()]))
    assert summary["pixel_accuracy"] == pytest.approx((predicted == truth).mean())


@given(st.integers(0, 1000))
def test_the_truth_itself_scores_perfectly(seed):
    truth = (blotches(np.random.default_rng(seed), (30, 40)) > 0).astype(np.uint8)
    scores = pit_scores(truth, truth)
    assert [scores[key] for key in ("iou", "f1", "missed", "false_calls", "size_error")] == [1, 1, 0, 0, 0]


def test_found_missed_and_false_calls_with_their_size_error():
    truth, predicted = blank(), blank()
    truth[10:20, 10:20] = truth[50:55, 50:55] = 1
    predicted[10:20, 10:22] = predicted[80:83, 70:73] = 1
    score = score_image(predicted, truth, None, class_count=2, spacing=(0.5, 0.1))
    summary = summarise([score], CLASSES[:2])
    scores = summary["classes"]["pit"]
    assert (scores["found"], scores["missed"], scores["false_calls"]) == (1, 1, 1)
    assert (scores["size_bias"], scores["relative_size_error"]) == pytest.approx((20 * 0.05, 0.2))
    assert summary["size_unit"] == "mm2"
    assert score.matchings[0].missed_boxes.tolist() == [[50, 50, 55, 55]]
    assert score.matchings[0].false_boxes.tolist() == [[80, 70, 83, 73]]


@pytest.mark.parametrize(("side", "found"), [(1, 0), (14, 1), (19, 1)])
def test_one_blob_does_not_find_everything(side, found):
    tile = blank((20, 20))
    tile[:side, :side] = 1
    scores = pit_scores(blank() + 1, np.tile(tile, (5, 5)))
    assert (scores["flaws"], scores["found"]) == (25, found)


def test_a_crack_counts_whether_it_is_called_or_labelled_in_pieces():
    whole, pieces = blank(), blank()
    whole[50, 10:90] = pieces[51, 10:45] = pieces[51, 55:90] = 1
    assert [pit_scores(whole, pieces)[key] for key in ("found", "false_calls", "size_bias")] == [2, 0, 5]
    assert [pit_scores(pieces, whole)[key] for key in ("found", "false_calls", "size_bias")] == [1, 0, -10]
    assert pit_scores(pieces, whole, tolerance=0)["found"] == 0


def test_unlabelled_pixels_are_left_out():
    truth, predicted, valid = blank(), blank(), np.ones((100, 100), bool)
    truth[:10, :10] = predicted[:10, :10] = predicted[60:] = 1
    valid[50:] = False
    score = score_image(predicted, truth, valid, class_count=2)
    assert score.confusion.tolist() == [[4900, 0], [0, 100]]
    assert len(score.matchings[0].false_boxes) == 0


def test_sound_images_count_and_an_absent_class_is_not_scored():
    flawed, spotted = blank(), blank()
    flawed[:10, :10] = spotted[:10, :10] = 1
    spotted[50, 50] = 2
    scores = [score_image(flawed, flawed, None, class_count=3), score_image(spotted, blank(), None, class_count=3)]
    summary = summarise(scores, CLASSES)
    assert (summary["mean_iou"], summary["sound_images"]) == (0.5, 1)
    assert (summary["classes"]["crack"]["iou"], summary["classes"]["crack"]["false_calls_per_image"]) == (None, 0.5)
    assert "The labels hold no crack" in describe(summary)


@pytest.mark.filterwarnings("error")
def test_only_sound_images_give_no_iou():
    summary = summarise([score_image(blank(), blank(), None, class_count=3)] * 6, CLASSES)
    assert json.loads(json.dumps(summary, allow_nan=False))["mean_iou"] is None
    assert summary["pixel_accuracy"] == 1


def test_sizes_stay_in_pixels_unless_every_image_has_a_spacing():
    truth, predicted = blank(), blank()
    truth[:10, :10] = predicted[:10, :11] = 1
    scores = [score_image(predicted, truth, None, class_count=2, spacing=spacing) for spacing in (None, (0.1, 0.1))]
    summary = summarise(scores, CLASSES[:2])
    assert (summary["size_unit"], summary["classes"]["pit"]["size_error"]) == ("px", 10)


def test_intervals_resample_groups_and_need_enough_of_them():
    truth = blank()
    truth[:10, :10] = 1
    scores = [score_image(mask, truth, None, class_count=2) for mask in [truth] * 50 + [blank()] * 50]

    def interval(groups):
        return summarise(scores, CLASSES[:2], groups=groups)["intervals"].get("mean_iou")

    assert interval(None) == pytest.approx([0.4, 0.6], abs=0.015)
    assert interval([str(index // 10) for index in range(100)]) == pytest.approx([0.2, 0.8], abs=0.015)
    assert interval([str(index // 25) for index in range(100)]) is None
    assert "No intervals: 4 images" in describe(summarise(scores[:4], CLASSES[:2]))
