"""YOLO and GDXray."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled import GRID, block, boxes_of, masks_of, names_of, open_files
from numpy.testing import assert_array_equal

from flawlens.errors import UsageError
from flawlens.formats.labels.documents import read_lines

YOLO = "0 0.5 0.5 0.25 0.25\n1 0.25 0.25 0.125 0.125\n"


@pytest.mark.parametrize(
    "text",
    [
        YOLO,
        YOLO.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        YOLO.replace(" ", "\t").encode("utf-16"),
        YOLO.replace(".", ","),
        YOLO.replace("\n", " 0.93\n"),
        "# From the night shift\n0.0e+00 5e-1 .5 .25 .25\n1.0 .25 .25 .125 .125 # faint",
    ],
)
def test_yolo_boxes_however_they_are_saved(tmp_path, text):
    dataset = open_files(tmp_path, {"images/a.png": None, "labels/a.txt": text, "labels/classes.txt": "knot\npit"})
    assert dataset.kind == "boxes"
    assert boxes_of(dataset) == [[("knot", 36, 24, 60, 40), ("pit", 18, 12, 30, 20)]]


def test_yolo_polygons_give_masks_and_boxes(tmp_path):
    dataset = open_files(tmp_path, {"a.png": None, "a.txt": "0 .25 .25 .5 .25 .5 .5 .25 .5"})
    assert_array_equal(masks_of(dataset), [block(24, 16, 48, 32)])
    assert boxes_of(dataset) == [[("flaw", 24, 16, 48, 32)]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("names: [no, '010']", ("no", "010")),
        ("path: ../elsewhere\nnames:\n  1: pit\n  0: hair\xa0crack", ("hair crack", "pit")),
        ("", ("class 0", "class 1")),
    ],
)
def test_data_yaml_names_the_classes(tmp_path, text, names):
    assert open_files(tmp_path, {"a.png": None, "a.txt": YOLO, "data.yaml": text}).classes[1:] == names


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": YOLO + "0 48 32 10 10"}, r"a\.txt, line 3, .* not pixels"),
        ({"a.txt": YOLO + "0 .5 .5"}, "line 3, .* four numbers"),
        ({"a.txt": YOLO + "0 .5 nan .1 .1"}, "line 3, .* missing"),
        ({"a.txt": YOLO + "999999999 .5 .5 .1 .1"}, "line 3, .* 0 to 253"),
        ({"a.txt": YOLO, "classes.txt": "knot"}, r"a\.txt uses class 1"),
        ({"a.txt": YOLO, "data.yaml": "names: [a"}, r"data\.yaml is not valid YAML"),
        ({"a.txt": YOLO, "data.yaml": "names: [a, b]", "classes.txt": "b\na"}, "list different classes"),
        ({"a.txt": YOLO, "b.png": None, "b.txt": "looks fine"}, r"b\.txt is named after an image"),
    ],
)
def test_wrong_yolo_labels_are_refused(tmp_path, files, message):
    with pytest.raises(UsageError, match=message):
        open_files(tmp_path, {"a.png": None} | files)


def test_gdxray_rows_give_x_twice_and_then_y_twice(tmp_path):
    frames = dict.fromkeys(f"C0001/C0001_000{number}.png" for number in (1, 2, 3))
    rows = "  1.0000000e+00  1.05e+01  30  12  40\r\n3 5 15 6 16\r\n1 40 50 12 20\r\n"
    dataset = open_files(tmp_path, frames | {"C0001/ground_truth.txt": rows})
    assert names_of(dataset) == ["C0001/C0001_0001.png", "C0001/C0001_0003.png"]
    assert boxes_of(dataset) == [[("flaw", 10.5, 12, 30, 40), ("flaw", 40, 12, 50, 20)], [("flaw", 5, 6, 15, 16)]]


@pytest.mark.parametrize(("rows", "message"), [("1 5 15 6", "line 1, .* needs an image number"), ("", "no image yet")])
def test_wrong_gdxray_rows_are_refused(tmp_path, rows, message):
    with pytest.raises(UsageError, match=message):
        open_files(tmp_path, {"C1/C1_0001.png": None, "C1/ground_truth.txt": rows})


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(["Riß", "Pore", "Öl", "écaille", "50 µm", "Größe", "é", "año", "°", "½"]), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_names_keep_their_accents_in_any_encoding(tmp_path_factory, names, encoding):
    path = tmp_path_factory.getbasetemp() / "names.txt"
    path.write_bytes("\r\n".join(names).encode(encoding))
    assert [line for _, line in read_lines(path)] == names


def test_an_outline_is_measured_in_pixels_not_in_fractions(tmp_path):
    zigzag = " ".join(map(str, np.tile([0, 0, 1, 1], 5_000_000 // sum(GRID) // 2 + 1)))
    with pytest.raises(UsageError, match=r"a\.txt .* longer than 5,000,000"):
        open_files(tmp_path, {"a.png": None, "a.txt": f"0 {zigzag}"})
