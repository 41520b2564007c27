import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from labelled import block, flaws, masks_of, photo, write
from numpy.testing import assert_array_equal
from pycocotools.coco import COCO

from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.formats.labels.export import CocoWriter, write_labelme

CLASSES = ("background", "Riß", "=1+1", "<b>pit</b>")
SPECKS = arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, min_side=5, max_side=12), elements=st.integers(0, 3))
MASKS = st.builds(lambda mask, zoom: mask.repeat(zoom, 0).repeat(zoom, 1), SPECKS.filter(np.any), st.integers(1, 3))
NESTED = block(5, 5, 40, 40) - block(9, 9, 36, 36) + 2 * block(12, 12, 30, 30) - block(20, 20, 22, 22)
CHEQUERED = (1 + np.indices((6, 7)).sum(axis=0) % 2).astype(np.uint8)


def export_coco(root, masks):
    writer = CocoWriter(CLASSES)
    for number, mask in enumerate(masks):
        write(root, {f"images/{number}.png": photo(mask.shape)})
        writer.add(f"images/{number}.png", mask)
    writer.write(root / "annotations.json")
    return root


def export_labelme(root, masks):
    for number, mask in enumerate(masks):
        write(root, {f"{number}.png": photo(mask.shape)})
        write_labelme(root / f"{number}.json", root / f"{number}.png", mask, CLASSES)
    return root


@pytest.mark.parametrize("export", [export_coco, export_labelme])
@settings(max_examples=40)
@given(mask=MASKS)
@example(mask=NESTED)
@example(mask=CHEQUERED)
def test_exports_read_back_to_the_same_pixels_and_classes(tmp_path_factory, export, mask):
    masks = [mask, np.zeros_like(mask)]
    dataset = open_dataset(export(tmp_path_factory.mktemp("export"), masks))
    assert dataset.classes == CLASSES
    assert_array_equal(masks_of(dataset), masks)


@settings(max_examples=30)
@given(MASKS)
@example(NESTED)
def test_pycocotools_reads_the_same_pixels(tmp_path_factory, mask):
    reference = COCO(export_coco(tmp_path_factory.mktemp("export"), [mask]) / "annotations.json")
    assert_array_equal(sum(reference.annToMask(flaw) * flaw["category_id"] for flaw in reference.anns.values()), mask)


def test_ordinary_flaws_are_polygons_that_can_be_edited(tmp_path):
    shapes = json.loads((export_labelme(tmp_path / "a", [flaws(1, 2)]) / "0.json").read_text())["shapes"]
    assert [(shape["label"], shape["shape_type"]) for shape in shapes] == [("Riß", "polygon"), ("=1+1", "polygon")]
    entries = json.loads((export_coco(tmp_path / "b", [flaws(1, 2)]) / "annotations.json").read_text())["annotations"]
    assert [(type(entry["segmentation"]), entry["bbox"]) for entry in entries] == [
        (list, [7, 16, 21, 21]),
        (list, [37, 16, 21, 21]),
    ]


def test_volumes_are_refused():
    with pytest.raises(UsageError, match="not volumes"):
        CocoWriter(CLASSES).add("a", np.ones((2, 2, 2), np.uint8))
