import csv
import json

import cv2
import numpy as np
import pytest
from labelled import write
from PIL import Image

import flawlens
from flawlens.api import check
from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.inference.engine import Engine
from flawlens.scan import Scan
from flawlens.training import classification, glances

QUICK = {"pretrained": False, "zoom": 1}


def part(kind, seed, shape=(84, 112), at=None):
    """Noise with a small dark pit, a short bright scratch, or neither."""
    rng = np.random.default_rng([seed, len(kind)])
    image = np.full(shape, 130, np.uint8)
    y, x = at or rng.integers(12, np.subtract(shape, 12)).tolist()
    if kind == "pit":
        cv2.circle(image, (x, y), 5, 30, -1)
    elif kind == "scratch":
        cv2.line(image, (x - 10, y), (x + 10, y), 240, 3)
    return (image + rng.normal(0, 6, shape)).clip(0, 255).astype(np.uint8)


def write_classes(folder, counts, first=0):
    for kind, count in counts.items():
        (folder / kind).mkdir(parents=True)
        for seed in range(first, first + count):
            Image.fromarray(part(kind, seed)).save(folder / kind / f"{seed}.png")
    return folder


def spot(value):
    return np.pad(np.full((4, 4), value, np.uint8), [(40, 40), (54, 54)])


def rows(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


@pytest.fixture(scope="module")
def sorter(tmp_path_factory):
    """An untrained encoder is enough for these flaws. Fine-tuning is kept, so that its branch is exported too."""
    folder = tmp_path_factory.mktemp("sorter")
    data = write_classes(folder / "data", {"OK": 24, "pit": 10, "scratch": 10})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classification, "clearly_better", lambda *logits: True)
        return flawlens.train(data, folder / "model", steps=2, config=QUICK)


def test_class_folders_give_a_classifier_that_leads_with_balanced_accuracy(sorter, tmp_path, cli):
    data = write_classes(tmp_path / "data", {"OK": 6, "pit": 3, "scratch": 3}, first=100)
    (data / "pit/100.png").rename(data / "OK/misfiled.png")
    status, out, _ = cli("evaluate", sorter.folder, data, "-o", tmp_path / "out")

    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert status == 0
    assert out.splitlines()[1].startswith("Balanced accuracy 0.952")
    assert scores["confusion"]["OK"] == {"OK": 6, "pit": 1, "scratch": 0}
    assert scores["verdicts"]["images"]["false_rejects"]["names"] == ["OK/misfiled.png"]
    table = {row["image"]: row for row in rows(tmp_path / "out/images.csv")}
    assert [table[name]["verdict"] for name in ("OK/100.png", "scratch/100.png")] == ["accept", "reject"]
    assert table["scratch/100.png"]["score"] == table["scratch/100.png"]["probability_scratch"]
    assert "Confusion matrix" in (page := (tmp_path / "out/report.html").read_text())
    assert '"heat":"data:image/png' in page


def test_one_small_pit_decides_an_image_of_several_tiles_and_the_heat_map_shows_it(sorter):
    scan = Scan(part("pit", 7, (300, 1000), at=(200, 800)))
    found = sorter.inspect(scan)
    heat = found.probabilities[sorter.classes.index("pit") - 1]
    assert sorter.classes[found.overall.class_number] == "pit"
    assert np.hypot(*np.subtract(np.unravel_index(heat.argmax(), heat.shape), (200, 800))) < 14
    assert sorter.inspect(scan, engine=Engine(memory=100_000_000, threads=1)).overall == found.overall


def test_an_unfamiliar_image_is_never_accepted(sorter):
    stripes = (130 + 12 * np.sign(np.sin(np.indices((84, 112)).sum(0) / 2))).astype(np.uint8)
    (image,) = flawlens.inspect(sorter, [stripes]).images
    assert image.verdict == "review"
    assert "what the image shows is unlike" in image.reason


def test_rules_are_refused_since_a_classifier_has_no_findings_to_break_them(sorter):
    with pytest.raises(UsageError, match="Leave out --rules"):
        flawlens.inspect(sorter, [part("pit", 0)], rules={"rule": [{"name": "none", "max_count": 0}]})


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ({"pit": 2}, {"task": "classify"}, "at least two classes"),
        ({"pit": 2, "scratch": 2}, {"good": "free"}, "--good free names no class"),
        ({"good": 2, "ok": 2}, {}, "All classes count as good"),
        ({"good": 2, "pit": 1}, {}, "Only one part shows the class pit"),
        ({"good": 1, "pit": 1}, {"task": "anomaly", "labels": "other=ignore"}, "No image is left"),
        ({"good": 2, "pit": 2}, {"task": "segment"}, "--task classify"),
        ({"good": 2, "pit": 2}, {"false_alarms": 0.01}, "false_alarms has no effect"),
    ],
)
def test_what_cannot_be_learnt_is_refused(tmp_path, counts, options, message):
    with pytest.raises(UsageError, match=message):
        flawlens.train(write_classes(tmp_path / "data", counts), tmp_path / "model", config=QUICK, **options)


def test_an_image_whose_only_flaw_is_ignored_is_not_taken_for_good(tmp_path):
    for number in range(3):
        write(tmp_path, {f"{number}.png": part("pit", number), f"{number}_mask.png": spot(number)})
    write(tmp_path, {"3_mask.png": spot(1)})
    (tmp_path / "3.png").write_bytes(b"unreadable")
    dataset = open_dataset(tmp_path, labels="2=ignore", by_image=True)
    assert {each.name: each.image_class for each in dataset.samples} == {"0.png": 0, "1.png": 1, "3.png": 0}


@pytest.mark.parametrize("options", [{"labels": "one-class"}, {"legend": {"classes": ["background", "flaw"]}}])
def test_the_good_folder_is_no_flaw_when_all_flaws_are_one_class(tmp_path, options):
    dataset = open_dataset(write_classes(tmp_path, {"OK": 1, "pit": 1, "scratch": 1}), by_image=True, **options)
    assert [each.image_class for each in dataset.samples] == [0, 1, 1]


def test_check_ranks_misfiled_images_and_clusters_loose_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "find_weights", lambda name, folder: None)
    monkeypatch.setattr(glances, "FEWEST_PATCHES", 48)
    data = write_classes(tmp_path / "data", {"pit": 11, "scratch": 11})
    (data / "pit/3.png").rename(data / "scratch/misfiled.png")
    for seed in range(20):
        Image.fromarray(part(("pit", "scratch")[seed % 2], 50 + seed)).save(data / f"{seed}.png")

    checked = flawlens.check(data, tmp_path / "out")
    first = rows(tmp_path / "out/label-ranking.csv")[0]
    assert (first["image"], first["suggested"]) == ("scratch/misfiled.png", "pit")
    assert "misfiled.png is labelled scratch, but looks like pit" in checked.text
    kinds = [{int(name.removesuffix(".png")) % 2 for name in names} for names in checked.summary["clusters"]]
    assert list(map(len, kinds)) == [1, 1, 1, 1]
    assert len(rows(tmp_path / "out/clusters.csv")) == 20


def test_check_goes_on_without_the_pretrained_weights(tmp_path):
    data = write_classes(tmp_path / "data", {"pit": 10, "scratch": 10})
    checked = flawlens.check(data, tmp_path / "out", weights=tmp_path)
    assert checked.usable
    assert "dinov2_small.safetensors is missing" in checked.text


def test_check_takes_a_folder_per_part_for_no_class(tmp_path):
    for number in range(20):
        write(tmp_path / "data", {f"part {number}/a.png": part("pit", number), f"part {number}/a_mask.png": spot(1)})
    assert "not compared" not in flawlens.check(tmp_path / "data", tmp_path / "out", weights=tmp_path).text
