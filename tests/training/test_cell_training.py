import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from specimens import spotted, write_spotted

import flawlens
from flawlens.evaluation.cells import on_pixels, touched
from flawlens.inference.engine import Engine
from flawlens.networks.cells import CellPyramid, Perceptron
from flawlens.scan import Scan


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    """Dark rectangles with YOLO labels."""
    folder, rng = tmp_path_factory.mktemp("boxed"), np.random.default_rng(0)
    for number in range(8):
        image, (y, x) = rng.normal(150, 8, (150, 200)), rng.integers(100, size=2)
        image[y : y + 40, x : x + 60] -= 100
        Image.fromarray(image.astype(np.uint8)).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text(f"0 {(x + 30) / 200} {(y + 20) / 150} {60 / 200} {40 / 150}")
    return folder


def test_the_papers_networks():
    options = {"channels": 1, "class_count": 2, "dropout": 0, "cell": 18}
    sizes = [sum(p.numel() for p in Perceptron(**options, hidden=hidden).parameters()) for hidden in (False, True)]
    assert sizes == [324 + 1, 325 * 512 + 513]


@pytest.mark.parametrize("cell", [7, 18])
def test_inspection_reduces_an_image_as_training_does(cell):
    network = CellPyramid(channels=3, class_count=2, dropout=0, weights=None, context=0, frozen=0, cell=cell, views=1)
    image = np.random.default_rng(0).random((2 * cell, 3 * cell, 3), np.float32)
    reduced = network.reduced(torch.from_numpy(image).permute(2, 0, 1)[None])[0].permute(1, 2, 0)
    assert np.allclose(reduced, cv2.resize(image, (12, 8), interpolation=cv2.INTER_AREA), atol=1e-3)


@pytest.mark.parametrize("method", ["patch-linear", "patch-cnn"])
def test_learns_cells_from_boxes(boxed, tmp_path, method):
    config = {"crop": 144, "batch_size": 6} | ({"context": 0, "pretrained": False} if method == "patch-cnn" else {})
    model = flawlens.train(boxed, tmp_path / "model", method=method, steps=50, config=config)
    results = flawlens.evaluate(model, boxed, tmp_path / "scores")
    assert results.summary["cell_recall"] > 0.75 and results.summary["cell_precision"] > 0.75
    assert "Misses and false calls" in results.report.read_text("utf-8")

    scan = Scan(np.tile(np.asarray(Image.open(boxed / "0.png")), (1, 7)))
    whole = model.inspect(scan)
    assert (whole.mask == on_pixels(touched(whole.mask, 18), 18, scan.grid)).all()
    in_blocks = model.predict(scan, engine=Engine(block_pixels=150 * 1000)).probabilities
    assert np.abs(in_blocks.astype(int) - whole.probabilities).max() <= 1
    assert model.inspect(scan, threshold=0.01).mask.sum() > model.inspect(scan, threshold=0.9).mask.sum()


def test_learns_several_classes_from_masks(tmp_path):
    data = write_spotted(tmp_path / "data", classes=2)
    model = flawlens.train(data, tmp_path / "model", method="patch-mlp", steps=80, config={"cell": 6})
    scores = flawlens.evaluate(model, [spotted(9, classes=2)]).summary
    assert scores["cell_px"] == 6
    assert all(each["cell_recall"] > 0.7 and each["cell_precision"] > 0.7 for each in scores["classes"].values())
