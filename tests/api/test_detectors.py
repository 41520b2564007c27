"""`inspect` and `evaluate` with a detector that needs no training: it boxes dark spots, and scores their darkness."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import flawlens
from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.formats.masks import write_image, write_mask

NO_LARGE = {"name": "Size", "max_length": "10 px"}


def dark_boxes(batch):
    grey = (batch[0, 0] * 0.2 + 0.5) * 255
    _, _, stats, _ = cv2.connectedComponentsWithStats((grey < 150).astype(np.uint8))
    rows = [(y, x, y, x, y + h, x + w, 1 - grey[y, x] / 150) for x, y, w, h, _ in stats[1:]]
    return np.reshape(rows, (1, -1, 7))


@pytest.fixture(scope="module")
def detector(dark_model):
    model = flawlens.load(dark_model)
    return replace(model, card=model.card.model_copy(update={"task": "detect"}), predictor=dark_boxes)


def casting(*spots):
    """Each spot is (y, x, side, score)."""
    image = np.random.default_rng(0).integers(170, 190, (80, 100), dtype=np.uint8)
    for y, x, side, score in spots:
        image[y : y + side, x : x + side] = round(150 * (1 - score))
    return image


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_detector_writes_boxes_and_no_masks(detector, tmp_path):
    flawlens.inspect(detector, [casting((10, 20, 6, 0.9), (50, 50, 5, 0.2)), casting((9, 9, 5, 0.2))], tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "findings.csv",
        "images.csv",
        "report.html",
        "results.json",
    ]
    (finding,) = rows(tmp_path / "out/findings.csv")
    assert [finding[key] for key in ("x_min", "y_min", "x_max", "y_max")] == ["20", "10", "26", "16"]
    flawed, sound = rows(tmp_path / "out/images.csv")
    assert (flawed["area_px"], sound["class"], float(sound["score"])) == ("36", "background", pytest.approx(0.2))
    assert '"boxes":[[1,20,10,26,16]]' in (tmp_path / "out/report.html").read_text()


def test_a_detector_has_no_probability_maps(detector, tmp_path):
    with pytest.raises(UsageError, match="Leave out --probabilities"):
        flawlens.inspect(detector, casting(), tmp_path / "out", probabilities=True)


@pytest.mark.parametrize("tool", ["coco", "labelme"])
def test_exported_boxes_read_back(detector, tmp_path, tool):
    flawlens.inspect(detector, [casting((10, 20, 6, 0.9)), casting()], tmp_path / "out", export=tool)
    dataset = open_dataset(tmp_path / "out" / tool)
    assert dataset.kind == "boxes"
    assert [[(box.start, box.stop) for box in each.boxes] for each in dataset.samples] == [[((10, 20), (16, 26))], []]


@pytest.mark.parametrize(
    ("spots", "verdict"),
    [
        ([(10, 10, 20, 0.9)], "reject"),
        ([(10, 10, 20, 0.6)], "review"),
        ([(10, 10, 20, 0.3)], "review"),
        ([(10, 10, 20, 0.1)], "accept"),
        ([(10, 10, 5, 0.6), (30, 30, 5, 0.3)], "accept"),
        ([(10, 10, 20, 0.9), (50, 50, 20, 0.6)], "reject"),
    ],
)
def test_the_review_band_matters_only_where_it_could_change_the_verdict(detector, spots, verdict):
    rules = {"review_scores": [0.2, 0.7], "rule": [NO_LARGE]}
    (image,) = flawlens.inspect(detector, casting(*spots), rules=rules).images
    assert (image.verdict, image.rule) == (verdict, "Size")


def test_a_band_above_the_threshold_hides_no_finding(detector):
    rules = {"review_scores": [0.7, 0.8], "rule": [NO_LARGE]}
    assert flawlens.inspect(detector, casting((10, 10, 20, 0.6)), rules=rules).images[0].verdict == "review"


@pytest.fixture
def labelled(tmp_path):
    """Three parts: one with a large flaw that is found, one whose flaw is missed, and one with a false call."""
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    views = {"a1": (0.9, 1), "a2": (0.1, 1), "b1": (0.1, 1), "c1": (0.8, 0), "c2": (0, 0)}
    for name, (score, is_flaw) in views.items():
        mask = np.zeros((80, 100), np.uint8)
        mask[10:30, 10:30] = is_flaw
        write_image(tmp_path / f"data/images/{name}.png", casting(*[(10, 10, 20, score)] * bool(score)))
        write_mask(tmp_path / f"data/masks/{name}.png", mask)
    (tmp_path / "data/groups.csv").write_text("image,group\n" + "".join(f"images/{n}.png,{n[0]}\n" for n in views))
    return tmp_path / "data"


def test_masks_score_a_detector(detector, labelled, tmp_path):
    results = flawlens.evaluate(detector, labelled, tmp_path / "out", rules={"rule": [NO_LARGE]})
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert [scores["classes"]["flaw"][key] for key in ("found", "missed", "false_calls")] == [1, 2, 1]
    assert scores["ap50"] == pytest.approx((34 + 67 * 0.75) / 101)
    assert [(part["verdict"], part["verdict_by_labels"]) for part in results.parts] == [
        ("reject", "reject"),
        ("accept", "reject"),
        ("reject", "accept"),
    ]
    assert scores["verdicts"]["parts"]["escapes"]["names"] == ["b"]
    assert "not independent" in scores["pod"]["independence"]
    page = (tmp_path / "out/report.html").read_text()
    assert "Escapes: 1 of the 2 that the labels reject" in page and "at least 60 labelled flaws" in page
    assert page.count("<image href=") == 3
