import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from labelled import GRID, block, boxes_of, coco, masks_of, names_of, open_files, square, write
from numpy.testing import assert_array_equal
from pycocotools import mask as coco_mask

from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.formats.labels.raster import paint
from flawlens.formats.labels.registry import read_label_file


def outline(*squares):
    return {"segmentation": [np.ravel(square(*where)).tolist() for where in squares]}


def open_coco(root, document, **options):
    return open_files(root, {"images/a.png": None, "annotations/instances.json": document}, **options)


def test_boxes(tmp_path):
    dataset = open_coco(tmp_path, coco({"bbox": [5, 6, 10, 20], "segmentation": [], "category_id": 7}))
    assert (dataset.kind, dataset.classes) == ("boxes", ("background", "pit", "crack"))
    assert boxes_of(dataset) == [[("crack", 5, 6, 15, 26)]]


def test_polygons_give_masks_or_boxes(tmp_path):
    dataset = open_coco(tmp_path, coco(outline((5, 5, 9), (30, 5, 4))))
    assert_array_equal(masks_of(dataset), [block(5, 5, 14, 14) + block(30, 5, 34, 9)])
    as_boxes = open_dataset(tmp_path, labels="boxes")
    assert (as_boxes.kind, boxes_of(as_boxes)) == ("boxes", [[("pit", 5, 5, 14, 14), ("pit", 30, 5, 34, 9)]])


def test_boxes_are_filled_on_request(tmp_path):
    dataset = open_coco(tmp_path, coco({"bbox": [5, 6, 10, 20]}), labels="fill-boxes")
    assert_array_equal(masks_of(dataset), [block(5, 6, 15, 26)])


def test_a_small_flaw_stays_on_top_of_a_large_one(tmp_path):
    dataset = open_coco(tmp_path, coco(outline((10, 10, 4)) | {"category_id": 7}, outline((5, 5, 20))))
    assert_array_equal(masks_of(dataset), [block(5, 5, 25, 25) + block(10, 10, 14, 14)])


def test_a_listed_image_is_sound_and_an_unlisted_one_is_not_labelled(tmp_path):
    write(tmp_path, {"images/listed.png": None, "images/unlisted.png": None})
    dataset = open_coco(tmp_path, coco(outline((5, 5, 9)), names=("a.png", "listed.png")))
    assert names_of(dataset) == ["images/a.png", "images/listed.png"]
    assert [mask.any() for mask in masks_of(dataset)] == [True, False]


def test_a_category_that_only_heads_the_others_is_no_class(tmp_path):
    categories = [
        {"id": 0, "name": "welds", "supercategory": "none"},
        {"id": 3, "name": "pit", "supercategory": "welds"},
    ]
    assert open_coco(tmp_path, coco(outline((5, 5, 9))) | {"categories": categories}).classes == ("background", "pit")


@settings(max_examples=60)
@given(arrays(bool, (9, 40)))
def test_run_lengths_decode_as_pycocotools_encodes_them(tmp_path_factory, mask):
    counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    document = coco({"segmentation": {"size": mask.shape, "counts": counts}}, grid=mask.shape)
    _, content = read_label_file(write(tmp_path_factory.getbasetemp(), {"runs.json": document}) / "runs.json")
    assert_array_equal(paint([(content.annotations[0].shapes[0], 1)], mask.shape), mask)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"bbox": [5, 6, 10, 20], "image_id": 9}, "not listed"),
        ({"bbox": [5, 6, 10, 20], "category_id": 9}, "not listed"),
        ({"bbox": None}, "a field is empty"),
        ({}, "'bbox' is missing"),
        ({"segmentation": {"size": GRID, "counts": [5, 5]}}, "do not add up to 96×64"),
        ({"segmentation": {"size": GRID, "counts": [2**63 - 1, 2**63 - 1, 2 + 96 * 64]}}, "do not add up"),
        ({"segmentation": {"size": GRID, "counts": "!!"}}, "damaged"),
        ({"segmentation": {"size": [2, 5], "counts": [5, 5]}}, "size of its image"),
    ],
)
def test_wrong_annotations_are_refused(tmp_path, annotation, message):
    with pytest.raises(UsageError, match=rf"instances\.json is not valid as COCO labels: .*{message}"):
        open_coco(tmp_path, coco(annotation))
