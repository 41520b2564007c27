import numpy as np
import pytest
from PIL import Image
from specimens import QUICK, spotted

import flawlens
from flawlens.datasets.dataset import boxes_around
from flawlens.errors import UsageError
from flawlens.simulation.radiograph import plain_casting


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two classes of spots with YOLO boxes."""
    folder = tmp_path_factory.mktemp("boxed")
    for part in ("images", "labels"):
        (folder / part).mkdir()
    for seed in range(10):
        image, mask = spotted(seed, classes=2)
        Image.fromarray(image).save(folder / "images" / f"{seed}.png")
        rows = [
            [
                box.class_number - 1,
                *(np.add(box.start, box.stop) / 2 / mask.shape)[::-1],
                *(np.subtract(box.stop, box.start) / mask.shape)[::-1],
            ]
            for box in boxes_around(mask)
        ]
        np.savetxt(folder / "labels" / f"{seed}.txt", rows, "%d %f %f %f %f")
    (folder / "classes.txt").write_text("disc\nsquare\n")
    return folder


@pytest.fixture(scope="module")
def detector(data, tmp_path_factory):
    return flawlens.train(
        data, tmp_path_factory.mktemp("detector") / "model", steps=150, config=QUICK | {"batch_size": 6}
    )


def test_boxes_train_a_detector_that_finds_each_class_in_new_images(detector):
    assert detector.card.task == "detect"
    summary = flawlens.evaluate(
        detector, [spotted(seed, (150, 170), classes=2) for seed in range(20, 24)], labels="1=disc,2=square"
    ).summary
    assert min(scores["ap50"] for scores in summary["classes"].values()) > 0.6
    assert "scored before its last" in detector.card.validation["basis"]


def test_a_detector_can_be_fine_tuned_but_not_into_a_segmenter(detector, data, tmp_path):
    tuned = flawlens.train(data, tmp_path / "tuned", from_model=detector, steps=2, config={"crop": 64})
    assert tuned.card.validation["summary"]["ap50"] > 0.5
    with pytest.raises(UsageError, match="cannot change"):
        flawlens.train(data, tmp_path / "other", from_model=detector, task="segment", labels="fill-boxes", steps=1)


def test_the_papers_preset_trains_retinanet_with_its_25_anchors(data, tmp_path):
    small = {"backbone": "resnet18", "crop": 128, "input_size": 160}
    model = flawlens.train(
        data, tmp_path / "model", preset="castings-paper-640", config=small, steps=1, from_scratch=True
    )
    cells = sum((128 // stride) ** 2 for stride in (8, 16, 32, 64, 128))
    assert model.predictor(np.zeros((1, 1, 128, 128), np.float32)).shape == (1, 25 * cells, 6 + 2)


def test_images_without_labels_train_on_simulated_flaws_and_the_model_says_so(tmp_path):
    (tmp_path / "sound").mkdir()
    for seed in range(2):
        Image.fromarray(plain_casting(np.random.default_rng(seed), (160, 200))).save(tmp_path / "sound" / f"{seed}.png")
    model = flawlens.train(tmp_path / "sound", tmp_path / "model", simulate="radiograph", steps=2, config=QUICK)
    assert (model.card.task, model.classes[1]) == ("detect", "gas_pore")
    assert "SIMULATED" in model.card.validation["basis"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "segment"}, "only boxes"),
        ({"task": "detect", "method": "unet"}, "no method for"),
        ({"config": {"anchors": {"size": 8}}}, "anchors has no effect"),
        ({"config": {"anchors": {"sise": 8}}}, "anchors.sise is not a setting. Did you mean size"),
        ({"simulate": "radiograph"}, "none is simulated"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused_with_the_reason(data, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        flawlens.train(data, tmp_path / "model", steps=1, from_scratch=True, **options)
