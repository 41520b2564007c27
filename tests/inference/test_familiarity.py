from dataclasses import replace

import numpy as np
import pytest
from specimens import QUICK, spotted

import flawlens
from flawlens.inference.likeness import learn_likeness
from flawlens.inference.signature import signature
from flawlens.scan import Scan


def layered(seed):
    mask = np.zeros((96, 160), np.uint8)
    mask[30 + 5 * seed : 50 + 5 * seed] = 1
    return (180 - 140 * mask + np.random.default_rng(seed).normal(0, 5, mask.shape)).astype(np.uint8), mask


def with_card(folder, **fields):
    model = flawlens.load(folder)
    return replace(model, card=model.card.model_copy(update=fields))


def test_training_records_the_pixel_size_and_a_layer_unless_some_images_lack_it(tmp_path):
    pairs = [layered(seed) for seed in range(3)]
    card = flawlens.train(pairs, tmp_path / "layer", steps=1, config=QUICK, spacing="5um").card
    assert (card.layer_axes, card.plan["augmentation"]["transpose"]) == ({1: 1}, 0)
    assert card.spacing_range_mm == pytest.approx((0.005, 0.005))

    sound = np.maximum(pairs[0][0], 170), 0 * pairs[0][1]
    card = flawlens.train([*pairs, sound], tmp_path / "mixed", steps=1, config=QUICK).card
    assert (card.layer_axes, card.plan["augmentation"]["transpose"], card.spacing_range_mm) == ({}, 0.5, None)


def test_a_layer_that_runs_the_other_way_is_doubted(dark_model):
    model, image = with_card(dark_model, layer_axes={1: 1}), layered(0)[0]
    assert not model.inspect(Scan(image)).doubts
    assert "turned" in model.inspect(Scan(image.T.copy())).doubts[0]


@pytest.mark.parametrize(
    ("spacing", "doubt"), [(None, None), ((0.03, 0.03), None), ((0.002, 0.002), "smaller"), ((0.01, 0.1), "larger")]
)
def test_another_magnification_is_doubted(dark_model, spacing, doubt):
    doubts = with_card(dark_model, spacing_range_mm=(0.01, 0.02)).inspect(Scan(layered(0)[0], spacing=spacing)).doubts
    assert [doubt in each for each in doubts] == [True] * bool(doubt)


def test_a_trained_model_doubts_a_half_blank_frame_and_no_image_of_its_own_kind(trained):
    image = spotted(50, classes=2)[0]
    assert not trained.inspect(Scan(image)).doubts
    image[48:] = 130
    assert trained.inspect(Scan(image)).doubts == ("a part of the frame is blank",)


def test_an_image_too_small_for_a_signature_is_doubted(dark_model):
    image = layered(0)[0]
    model = with_card(dark_model, likeness=learn_likeness([Scan(image)]))
    assert "too small" in model.inspect(Scan(image[20:44])).doubts[0]


def test_a_blank_frame_is_not_also_called_rough(dark_model):
    model = with_card(dark_model, likeness=learn_likeness([Scan(layered(0)[0])]))
    blank = 130 + (np.random.default_rng(0).random((96, 160)) < 0.02).astype(np.uint8)
    assert list(model.card.likeness.doubts(signature(Scan(blank))))
    (doubt,) = model.inspect(Scan(blank)).doubts
    assert "far less contrast" in doubt
