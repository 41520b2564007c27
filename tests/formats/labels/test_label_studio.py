from itertools import groupby

import numpy as np
import pytest
from labelled import block, boxes_of, flaws, masks_of, names_of, open_files
from numpy.testing import assert_array_equal

from flawlens.errors import UsageError

PLACE = {"x": 12.5, "y": 25, "width": 25, "height": 12.5}


def result(kind, **value):
    return {"id": "r", "type": kind, "original_width": 96, "original_height": 64, "value": {kind: ["pit"], **value}}


def task(*results, image="a.png", **fields):
    return {"data": {"image": image}, "annotations": [{"result": results, **fields}]}


def open_tasks(root, *tasks, images=("a.png",)):
    return open_files(root, dict.fromkeys(images) | {"project-1.json": list(tasks)})


def brush(mask):
    """Long runs are written as a repeated word, and short ones word by word."""
    words = np.repeat(mask.ravel() * 255, 4)
    bits = f"{len(words):032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for word, run in groupby(words):
        length = len(list(run))
        bits += f"111{length - 1:016b}{word:08b}" if length > 8 else f"000{length - 1:03b}" + f"{word:08b}" * length
    return np.packbits(list(map(int, bits))).tolist()


@pytest.mark.parametrize(
    "image",
    [
        "/data/upload/3/0a1b2c3d-Öl 1.png",
        "/data/local-files/?d=lab/%C3%96l%201.png",
        "s3://lab/%C3%96l%201.png?signature=1.2",
    ],
)
def test_addresses_lead_to_the_image_in_the_folder(tmp_path, image):
    dataset = open_tasks(tmp_path, task(result("rectanglelabels", **PLACE), image=image), images=["Öl 1.png"])
    assert boxes_of(dataset) == [[("pit", 12, 16, 36, 24)]]


def test_a_rectangle_turns_about_its_first_corner(tmp_path):
    dataset = open_tasks(tmp_path, task(result("rectanglelabels", **PLACE, rotation=90)))
    assert boxes_of(dataset) == [[("pit", 4, 16, 12, 40)]]


def test_the_class_may_be_a_result_of_its_own(tmp_path):
    dataset = open_tasks(tmp_path, task(result("rectangle", **PLACE), result("labels"), result("textarea")))
    assert boxes_of(dataset) == [[("pit", 12, 16, 36, 24)]]


def test_polygons_are_in_percent(tmp_path):
    dataset = open_tasks(tmp_path, task(result("polygonlabels", points=[[25, 25], [50, 25], [50, 50], [25, 50]])))
    assert_array_equal(masks_of(dataset), [block(24, 16, 48, 32)])


def test_brush_strokes(tmp_path):
    mask = flaws(1) | block(60, 3, 61, 50)
    assert_array_equal(masks_of(open_tasks(tmp_path, task(result("brushlabels", rle=brush(mask))))), [mask])


def test_a_submitted_task_is_sound_and_a_skipped_one_is_not_labelled(tmp_path):
    tasks = [
        task(result("rectanglelabels", **PLACE)),
        task(image="b.png"),
        task(image="c.png", was_cancelled=True),
        {"data": {"image": "d.png"}, "annotations": []},
    ]
    dataset = open_tasks(tmp_path, *tasks, images=[f"{name}.png" for name in "abcd"])
    assert (names_of(dataset), boxes_of(dataset)[1]) == (["a.png", "b.png"], [])


def test_of_several_annotations_the_ground_truth_counts(tmp_path):
    twice = task(result("rectanglelabels", **PLACE), ground_truth=True, updated_at="2024")
    twice["annotations"].append({"result": [], "updated_at": "2025"})
    dataset = open_tasks(tmp_path, twice)
    assert len(dataset.samples[0].boxes) == 1
    assert "more than once" in dataset.notes[-1]


def test_choices_are_classes_of_whole_images(tmp_path):
    dataset = open_tasks(tmp_path, task(result("choices")))
    assert (dataset.kind, dataset.classes[dataset.samples[0].image_class]) == ("classes", "pit")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (task(result("bitmasklabels")), "'bitmasklabels' cannot be read"),
        (task(result("RectangleLabels", **PLACE)), "'RectangleLabels' cannot be read"),
        (task(result("brushlabels", rle=brush(flaws(1))[:-9])), "cut short"),
        (task(result("brushlabels", rle=brush(flaws(1)[:9]))), "does not have 96×64"),
        ({"image": "a.png", "annotation_id": 1, "annotator": 1}, "JSON-MIN"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, wrong, message):
    with pytest.raises(UsageError, match=rf"project-1\.json .*{message}"):
        open_tasks(tmp_path, wrong)
