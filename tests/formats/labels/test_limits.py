import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled import coco, labelme, masks_of, open_files, square, write

from flawlens.errors import UsageError
from flawlens.formats.labels.annotation import MAX_POINTS
from flawlens.formats.labels.documents import MAX_BYTES, MAX_NESTING
from flawlens.formats.labels.registry import read_label_file

PIT = ("pit", "polygon", square(5, 5, 9))


def circle(points):
    angles = np.linspace(0, 2 * np.pi, points)
    return labelme(("pit", "polygon", (30 + 20 * np.column_stack([np.cos(angles), np.sin(angles)])).round(2).tolist()))


def nested_json(levels):
    return json.dumps(labelme(PIT, extra=0)).replace('"extra": 0', f'"extra": {"[" * (levels - 1)}{"]" * (levels - 1)}')


def nested_xml(levels):
    return f"<annotation>{'<a>' * (levels - 1)}{'</a>' * (levels - 1)}</annotation>"


def test_the_limit_on_points(tmp_path):
    [mask] = masks_of(open_files(tmp_path, {"a.png": None, "a.json": circle(MAX_POINTS)}))
    assert mask.sum() == pytest.approx(np.pi * 20**2, rel=0.02)
    with pytest.raises(UsageError, match=r"a\.json .* 100,001 points"):
        open_files(tmp_path, {"a.json": circle(MAX_POINTS + 1)})


@pytest.mark.parametrize(("name", "nested"), [("a.json", nested_json), ("a.xml", nested_xml)])
def test_the_limit_on_nesting(tmp_path, name, nested):
    assert read_label_file(write(tmp_path, {name: nested(MAX_NESTING)}) / name)
    for levels in MAX_NESTING + 1, 100_000:
        with pytest.raises(UsageError, match="nested more than 64 levels"):
            open_files(tmp_path, {"a.png": None, name: nested(levels)})


def test_deeply_nested_yaml_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"data\.yaml is not valid"):
        open_files(tmp_path, {"a.png": None, "a.txt": "0 .5 .5 .2 .2", "data.yaml": "names:\n" + "- " * 2000 + "a"})


def test_the_limit_on_file_size(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UsageError, match="larger than 1 GB"):
        read_label_file(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (labelme(("pit", "polygon", square(0, 0, 1e9))), "beyond 1,000,000"),
        (labelme(("pit", "polygon", square(0, 0, 1e6) * 9)), "longer than 5,000,000"),
        (labelme(PIT, grid=(10**6, 10**6), imagePath="a.png"), "drawn on an image of"),
        (coco({"segmentation": {"size": [10**5] * 2, "counts": [0, 10**10]}}, grid=(0, 0)), "more than 1,073,741,824"),
    ],
)
def test_huge_shapes_are_refused_without_allocating(tmp_path, document, message):
    write(tmp_path, {"a.png": None, "a.json": document})
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=message):
            open_files(tmp_path, {})
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_run_length_mask_on_a_huge_scan_holds_only_its_rectangle(tmp_path):
    side = 20_000
    runs = [side * 9 + 5, 3, side - 3, 3, side * (side - 10) - 8]
    document = coco({"segmentation": {"size": [side, side], "counts": runs}}, grid=(side, side))
    [shape] = read_label_file(write(tmp_path, {"a.json": document}) / "a.json")[1].annotations[0].shapes
    assert (shape.points.tolist(), shape.bitmap().tolist()) == ([[9, 5], [11, 8]], [[True, True]] * 3)


def test_xml_cannot_pull_in_another_file(tmp_path):
    outside = write(tmp_path, {"outside.txt": "text"}) / "outside.txt"
    xml = f'<!DOCTYPE a [<!ENTITY x SYSTEM "{outside.as_uri()}">]><annotation><filename>&x;</filename></annotation>'
    with pytest.raises(UsageError, match="defines XML entities"):
        open_files(tmp_path / "data", {"a.png": None, "a.xml": xml})


POINTING = {
    "labels.json": lambda name: labelme(PIT, imagePath=name),
    "coco.json": lambda name: coco({"bbox": [1, 1, 5, 5]}, names=[name]),
    "studio.json": lambda name: [{"data": {"image": name}, "annotations": [{"result": []}]}],
    "voc.xml": "<annotation><filename>{}</filename></annotation>".format,
    "cvat.xml": '<annotations><image name="{}"/></annotations>'.format,
    "labels.csv": "image,class\n{},pit".format,
    "list.txt": str,
}


@pytest.mark.parametrize("name", POINTING)
@pytest.mark.parametrize("reference", ["../outside.png", "..\\outside.png", "{}/outside.png"])
def test_no_file_can_point_outside_the_data_folder(tmp_path, name, reference):
    write(tmp_path, {"outside.png": None})
    files = {"a.png": None, name: POINTING[name](reference.format(tmp_path))}
    with pytest.raises(UsageError, match=r"None of the images|has no image"):
        open_files(tmp_path / "data", files, listing=name if name == "list.txt" else None)


def places(node):
    """Each (container, key) of a JSON document."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


SHAPE = {"type": "polygonlabels", "original_width": 96, "original_height": 64, "value": {"points": square(5, 5, 9)}}
DOCUMENTS = [
    labelme(PIT, ("pit", "circle", [[9, 9], [9, 12]]), imagePath="a.png", flags={}, flawlens={"classes": ["pit"]}),
    coco({"segmentation": [[5, 5, 30, 5, 30, 30]]}, {"segmentation": {"size": [64, 96], "counts": [70, 4, 6070]}}),
    [
        {
            "data": {"image": "a.png"},
            "annotations": [{"result": [SHAPE, {"type": "choices", "value": {"choices": ["a"]}}]}],
        }
    ],
]


@settings(max_examples=200)
@given(st.sampled_from(DOCUMENTS), st.sampled_from([None, "", "x", -1, 0.5, 1e300, True, [], [[]], {}]), st.data())
def test_a_wrong_value_anywhere_is_read_or_explained(tmp_path_factory, document, value, data):
    document = json.loads(json.dumps(document))
    node, key = data.draw(st.sampled_from(list(places(document))))
    node[key] = value
    root = tmp_path_factory.getbasetemp() / "damaged"
    try:
        dataset = open_files(root, {"a.png": None, "a.json": document})
        assert dataset.kind != "masks" or all(mask.shape == (64, 96) for mask in masks_of(dataset))
    except UsageError as error:
        assert str(root) in str(error)
