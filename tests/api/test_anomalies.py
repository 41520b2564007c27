import csv
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import flawlens
from flawlens.errors import UsageError
from flawlens.inference.engine import Engine
from flawlens.scan import Scan


def plate(seed, shape=(70, 90), hole=None):
    mask = np.zeros(shape, np.uint8)
    if hole:
        cv2.circle(mask, hole[::-1], 7, 255, -1)
    ribs = 140 + 25 * np.sin(np.arange(shape[1]) / 3) + np.random.default_rng(seed).normal(0, 5, shape)
    return np.where(mask, 30, ribs).astype(np.uint8), mask


def write_plates(folder, seeds, hole=None, masks=False):
    folder.mkdir(parents=True)
    for seed in seeds:
        image, mask = plate(seed, hole=hole)
        Image.fromarray(image).save(folder / f"{seed}.png")
        if masks:
            Image.fromarray(mask).save(folder / f"{seed}_mask.png")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on the class folder `fine`, whose groups.csv lies above it and pairs its images."""
    folder = tmp_path_factory.mktemp("anomaly")
    good = write_plates(folder / "data" / "fine", range(12))
    (folder / "data" / "groups.csv").write_text(
        "image,group\n" + "".join(f"fine/{n}.png,{n // 2}\n" for n in range(12))
    )
    return flawlens.train(good, folder / "model", task="anomaly", steps=12, from_scratch=True)


def test_the_threshold_is_set_on_whole_parts_and_too_few_are_named(model):
    assert (model.card.calibration["parts"], model.card.calibration["images"]) == (6, 12)
    assert "TOO FEW PARTS for 5% false alarms, which takes 19" in model.card.validation["basis"]
    assert "TOO FEW PARTS" in (model.folder / "training.html").read_text("utf-8")


def test_a_hole_is_rejected_and_measured_and_a_blank_frame_is_never_accepted(model, cli, tmp_path):
    images = {"good": plate(0)[0], "hole": plate(50, hole=(40, 60))[0], "blank": np.full((70, 90), 140, np.uint8)}
    for name, image in images.items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    assert cli("inspect", model.folder, *tmp_path.glob("*.png"), "-o", tmp_path / "out", "--spacing", "0.1mm")[0] == 0

    rows, findings = (
        list(csv.DictReader((tmp_path / "out" / name).read_text("utf-8-sig").splitlines()))
        for name in ("images.csv", "findings.csv")
    )
    verdicts = {row["image"].rsplit("/")[-1]: row["verdict"] for row in rows}
    assert verdicts == {"good.png": "accept", "hole.png": "reject", "blank.png": "review"}
    hole = max((row for row in findings if "hole" in row["image"]), key=lambda row: float(row["score"]))
    assert int(hole["x_min"]) <= 60 < int(hole["x_max"])
    assert int(hole["y_min"]) <= 40 < int(hole["y_max"])
    assert float(hole["area_mm2"]) > 0


def test_an_image_is_rejected_exactly_when_it_has_findings(model):
    scan = Scan(plate(60)[0])
    score = model.inspect(scan).overall.score
    for threshold, verdict in ((score - 0.002, "reject"), (score + 0.002, "accept")):
        inspection = model.inspect(scan, threshold=threshold)
        assert (inspection.overall.verdict, bool(inspection.findings)) == (verdict, verdict == "reject")


def test_a_score_just_below_the_threshold_is_reviewed(model):
    scan = Scan(plate(60)[0])
    score = model.inspect(scan).overall.score
    band = {"thresholds": (score + 0.01,), "calibration": {"review_above": score - 0.01}}
    assert replace(model, card=model.card.model_copy(update=band)).inspect(scan).overall.verdict == "review"


def test_rules_do_not_turn_a_flawed_class_into_an_acceptable_one(model, tmp_path):
    write_plates(tmp_path / "data" / "first", [1])
    write_plates(tmp_path / "data" / "holed", [30], hole=(30, 30))
    rules = {"rule": [{"name": "none", "max_count": 0}]}
    results = flawlens.evaluate(
        model, tmp_path / "data", tmp_path / "out", labels="first=good", rules=rules, report=False
    )
    assert [(image.verdict, image.totals["verdict_by_labels"]) for image in results.images] == [
        ("accept",) * 2,
        ("reject",) * 2,
    ]


def test_blocks_give_the_same_map_as_the_whole_and_the_data_bar_is_left_out(model):
    scan = Scan(plate(70, (61, 1803), hole=(20, 900))[0], databar_rows=10)
    whole, tiled = (model.inspect(scan, engine=each).probabilities for each in (Engine(), Engine(block_pixels=55_000)))
    assert np.abs(whole.astype(int) - tiled).max() <= 1
    assert whole[0, :51].all()
    assert not whole[0, 51:].any()


def test_evaluate_knows_the_good_folder_and_scores_each_class_and_the_pixels(model, tmp_path):
    write_plates(tmp_path / "data" / "fine", range(20, 25), masks=True)
    write_plates(tmp_path / "data" / "holed", range(30, 35), hole=(30, 30), masks=True)
    results = flawlens.evaluate(model, tmp_path / "data", tmp_path / "out")
    summary = results.summary
    assert (summary["auroc"], summary["detection_rate"], list(summary["classes"])) == (1, 1, ["good", "holed"])
    assert summary["pixel_auroc"] > 0.9
    assert summary["verdicts"]["images"]["escapes"]["count"] == 0
    assert "too few good parts" in results.report.read_text("utf-8")

    alone = flawlens.evaluate(model, tmp_path / "data" / "fine", tmp_path / "alone", report=False).summary
    assert (alone["auroc"], alone["false_alarms"]) == (None, summary["false_alarms"])


def test_unlabelled_images_are_not_taken_for_good_in_scoring(model, tmp_path):
    with pytest.raises(UsageError, match="has no labels"):
        flawlens.evaluate(model, write_plates(tmp_path / "monday", [1]), tmp_path / "out")


def test_batches_of_good_images_give_a_model_even_when_time_runs_out(tmp_path):
    for batch, seeds in (("monday", [0, 1]), ("tuesday", [2])):
        write_plates(tmp_path / "data" / batch, seeds)
    options = {"labels": "other=good", "minutes": 1e-3, "from_scratch": True}
    card = flawlens.train(tmp_path / "data", tmp_path / "model", task="anomaly", **options).card
    assert (card.calibration["parts"], card.calibration["supported"]) == (3, False)


def test_flawed_images_are_never_learnt_as_good(tmp_path):
    write_plates(tmp_path / "data" / "fine", range(2))
    write_plates(tmp_path / "data" / "holed", range(2, 4), hole=(30, 30))
    with pytest.raises(UsageError, match="--good NAME"):
        flawlens.train(tmp_path / "data", tmp_path / "model", task="anomaly")

    (tmp_path / "data" / "fine" / "1.png").unlink()
    shutil.move(tmp_path / "data" / "fine", tmp_path / "data" / "OK")
    with pytest.raises(UsageError, match="at least two good parts"):
        flawlens.train(tmp_path / "data", tmp_path / "model", task="anomaly")
