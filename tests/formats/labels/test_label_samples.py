"""Files that the labelling tools wrote themselves, against counts made without flawlens."""

import json
from collections import Counter

import numpy as np
import pytest

from flawlens.datasets import open_dataset
from flawlens.formats.labels.raster import paint
from flawlens.formats.labels.registry import read_label_file


@pytest.fixture
def samples(real_data):
    """For a format, each file's annotations, their shapes and what is expected of it."""

    def of(format_name):
        folder = real_data / "format-samples"
        expected = json.loads((folder / "expected.json").read_text("utf-8"))
        names = [name for name in expected if name.startswith(f"labels/{format_name}/")]
        assert names
        for name in names:
            found, content = read_label_file(folder / name)
            assert found == format_name
            shapes = [shape for annotation in content.annotations for shape in annotation.shapes]
            yield content.annotations, shapes, expected[name] | {"name": name}

    return of


def test_labelme(samples):
    kinds = {"rectangle": "box", "circle": "polygon", "linestrip": "line", "point": "points", "mask": "bitmap"}
    for [annotation], shapes, expected in samples("labelme"):
        assert annotation.grid == (expected["height"], expected["width"])
        assert bool(annotation.embedded) == expected["embedded_image"]
        for shape, entry in zip(shapes, expected["shapes"], strict=True):
            assert (shape.label, shape.kind) == (entry["label"], kinds.get(entry["type"], entry["type"]))
            assert len(shape.points) == entry["points"] or entry["type"] in ("rectangle", "circle")
            assert not shape.bitmap or paint([(shape, 1)], annotation.grid).sum() == entry["mask_pixels"]


def test_cvat(samples):
    kinds = {"box": "box", "polygon": "polygon", "polyline": "line", "points": "points"}
    for annotations, shapes, expected in samples("cvat"):
        if expected["tracks"]:  # Each track is in view once; its other entries say that it has left the frame.
            assert len(shapes) == expected["tracks"]
        else:
            assert len(annotations) == expected["images"]
            assert Counter(shape.kind for shape in shapes) == {kind: expected[tag] for tag, kind in kinds.items()}


def test_label_studio(samples):
    for annotations, shapes, expected in samples("label-studio"):
        superseded = 2 if expected["name"].endswith("/data.json") else 0  # Its first task was labelled twice.
        assert (len(annotations), len(shapes) + superseded) == (expected["tasks"], sum(expected["results"].values()))


def test_coco(samples):
    for annotations, _, expected in samples("coco"):
        masks = (paint([(shape, 1)], a.grid) for a in annotations for shape in a.shapes)
        for entry in expected["annotations"]:
            mask = next(masks)
            while mask.sum() < entry["mask_pixels"]:  # A flaw in several parts is a shape for each.
                mask |= next(masks)
            rows, columns = np.nonzero(mask)
            assert mask.sum() == entry["mask_pixels"]
            assert [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1] == entry["mask_bbox_xywh"]


@pytest.mark.parametrize(("folder", "images"), [("labelme", 2), ("cvat/task", 2)])
def test_those_that_come_with_images_open_as_data_sets(real_data, folder, images):
    dataset = open_dataset(real_data / "format-samples/labels" / folder)
    assert [sample.read_mask()[0].shape == sample.read().grid for sample in dataset.samples] == [True] * images
