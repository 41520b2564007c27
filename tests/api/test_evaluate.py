import json
from dataclasses import replace

import numpy as np
import pytest

import flawlens
from flawlens.errors import UsageError
from flawlens.evaluation.comparison import compare_masks
from flawlens.formats.masks import write_image, write_mask
from flawlens.scan import Scan, pixel_hash


def edge(seed, *, dark_rows=12):
    """An image with a dark band of `dark_rows`, and a mask whose band has 10."""
    image = np.random.default_rng(seed).integers(170, 190, (60, 80), dtype=np.uint8)
    image[20 : 20 + dark_rows] = 20
    mask = np.zeros_like(image)
    mask[20:30] = 1
    return image, mask


@pytest.fixture
def data(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for seed in range(6):
        image, mask = edge(seed)
        write_image(tmp_path / f"data/images/{seed}.png", image)
        write_mask(tmp_path / f"data/masks/{seed}.png", mask)
    return tmp_path / "data"


def test_scores_are_printed_stored_and_reported(cli, dark_model, data, tmp_path):
    status, printed, _ = cli("evaluate", dark_model, data, "-o", tmp_path / "out", "--spacing", "0.1mm")
    assert status == 0 and "Mean IoU 0.833" in printed and "6 labelled images" in printed
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    flaw = scores["classes"]["flaw"]
    assert (scores["format_version"], flaw["found"], flaw["f1"]) == (1, 6, 1)
    assert (flaw["band_width_bias"], flaw["size_bias"]) == pytest.approx((0.2, 1.6))
    assert "Band width error, mm" in (tmp_path / "out/report.html").read_text("utf-8")


def test_evaluating_gives_the_masks_and_findings_of_inspecting(dark_model, data, tmp_path):
    evaluated = flawlens.evaluate(dark_model, data, tmp_path / "evaluated", report=False)
    inspected = flawlens.inspect(dark_model, data / "images", tmp_path / "inspected", report=False)
    assert evaluated.findings == [row | {"image": f"images/{row['image']}"} for row in inspected.findings]
    assert (evaluated.folder / "masks/images/0.png").read_bytes() == (inspected.folder / "masks/0.png").read_bytes()


def test_a_band_that_is_not_found_is_counted(dark_model):
    flaw = flawlens.evaluate(dark_model, [edge(0), edge(1, dark_rows=0)]).summary["classes"]["flaw"]
    assert (flaw["bands"], flaw["bands_missed"], flaw["band_width_error"]) == (2, 1, pytest.approx(2))


def test_images_seen_in_training_are_named(dark_model, data, tmp_path):
    model = flawlens.load(dark_model)
    card = model.card.model_copy(update={"data_hashes": {"another name.tif": pixel_hash(Scan(edge(3)[0]))}})
    results = flawlens.evaluate(replace(model, card=card), data, tmp_path / "out")
    assert results.summary["seen_in_training"] == ["images/3.png"]
    assert "SEEN IN TRAINING: 1 of the 6 images" in results.report.read_text("utf-8")


def test_an_unreadable_image_is_named(cli, dark_model, data, tmp_path):
    broken = data / "images/2.png"
    broken.write_bytes(broken.read_bytes()[:900])
    status, printed, _ = cli("evaluate", dark_model, data, "-o", tmp_path / "out")
    assert status == 1 and "NOT SCORED: 1 image could not be inspected (images/2.png)" in printed
    assert json.loads((tmp_path / "out/scores.json").read_text())["images"] == 5


def test_groups_are_the_unit_of_the_intervals(dark_model, data):
    (data / "groups.csv").write_text("image,group\n" + "".join(f"images/{n}.png,P{n // 3}\n" for n in range(6)))
    summary = flawlens.evaluate(dark_model, data).summary
    assert (summary["groups"], summary["intervals"]) == (2, {})


def test_a_data_bar_is_not_scored(dark_model):
    image, mask = edge(0, dark_rows=10)
    mask[50:] = 1
    scan = Scan(image, databar_rows=10)
    comparison = compare_masks(scan, flawlens.load(dark_model).inspect(scan), mask, None, class_count=2, tolerance=2)
    assert comparison.score.confusion.tolist() == [[3200, 0], [0, 800]]


def test_labels_the_model_cannot_be_scored_on_are_refused(dark_model, data):
    with pytest.raises(UsageError, match="no masks"):
        flawlens.evaluate(dark_model, data / "images")
    image, mask = edge(0)
    mask[:5] = 2
    with pytest.raises(UsageError, match="the model knows only"):
        flawlens.evaluate(dark_model, [(image, mask)])


def test_masks_give_a_probability_of_detection_by_length(dark_model, tmp_path):
    rng = np.random.default_rng(0)
    image, mask = rng.integers(170, 190, (400, 240), dtype=np.uint8), np.zeros((400, 240), np.uint8)
    for place, length in enumerate(np.geomspace(3, 60, 150).astype(int)):
        y, x = 8 * (place // 3), 80 * (place % 3)
        mask[y : y + 2, x : x + length] = 1
        if rng.random() < 1 / (1 + (10 / length) ** 4):
            image[y : y + 2, x : x + length] = 20
    results = flawlens.evaluate(dark_model, [(image, mask)], tmp_path / "out", spacing="0.1mm")
    curve = results.summary["pod"]["classes"]["flaw"]
    assert results.summary["pod"]["unit"] == "mm" and curve["a50"] == pytest.approx(1, rel=0.2)
    assert curve["a50"] < curve["a90"] < curve["a90_95"] < 3
    assert f"a90/95 {curve['a90_95']:.3g} mm (profile likelihood)" in results.report.read_text()


@pytest.mark.parametrize(("trained_on", "named"), [(0, ["images/1.png"]), (9, [])])
def test_other_views_of_a_part_that_training_saw_are_named(dark_model, data, tmp_path, trained_on, named):
    (data / "groups.csv").write_text("image,group\n" + "".join(f"images/{n}.png,P{n // 3}\n" for n in range(6)))
    (tmp_path / "test.txt").write_text("images/1.png\nimages/4.png\n")
    model = flawlens.load(dark_model)
    card = model.card.model_copy(update={"data_hashes": {"images/0.png": pixel_hash(Scan(edge(trained_on)[0]))}})
    summary = flawlens.evaluate(replace(model, card=card), data, listing=tmp_path / "test.txt").summary
    assert summary["other_views_of_training_parts"] == named
    assert ["PARTS SEEN IN TRAINING" in warning for warning in summary["warnings"]] == [True] * len(named)
