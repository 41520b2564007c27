"""Pascal VOC and CVAT."""

import numpy as np
import pytest
from labelled import block, boxes_of, masks_of, names_of, open_files
from numpy.testing import assert_array_equal

from flawlens.errors import UsageError


def voc(*boxes, size=(96, 64), filename="a.png"):
    """Each box is (name, xmin, ymin, xmax, ymax)."""
    entry = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    head = "<filename>{}</filename><size><width>{}</width><height>{}</height></size>".format(filename, *size)
    return f"<annotation>{head}{''.join(entry.format(*box) for box in boxes)}</annotation>"


def cvat(*contents):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("pit", "crack"))
    images = "".join(
        f'<image name="{number}.png" width="96" height="64">{text}</image>' for number, text in enumerate(contents)
    )
    files = dict.fromkeys(f"images/{number}.png" for number in range(len(contents)))
    return files | {
        "annotations.xml": f"<annotations><meta><task><labels>{labels}</labels></task></meta>{images}</annotations>"
    }


PIT = ("pit", 5, 6, 20, 30)


def test_voc_counts_from_one_and_includes_both_ends(tmp_path):
    files = {"JPEGImages/a.jpg": None, "Annotations/a.xml": voc(PIT, ("dot", 9, 9, 9, 9), ("rim", 0, 0, "9,5", 64))}
    assert boxes_of(open_files(tmp_path, files)) == [
        [("pit", 4, 5, 20, 30), ("dot", 8, 8, 9, 9), ("rim", 0, 0, 9.5, 64)]
    ]


@pytest.mark.parametrize(
    "text",
    [
        voc(PIT, filename="b.png"),
        voc(PIT, size=(0, 0)),
        voc(PIT).encode("utf-16"),
        voc(PIT).replace("<annotation>", '<annotation xmlns="urn:lab">').replace("pit", "\n  pit\n"),
    ],
)
def test_voc_files_as_tools_leave_them(tmp_path, text):
    dataset = open_files(tmp_path, {"a.png": None, "a.xml": text, "b.png": None, "b.xml": voc()})
    assert boxes_of(dataset) == [[("pit", 4, 5, 20, 30)], []]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc(PIT, size=(192, 128)), r"192×128 pixels, but a\.png is 96×64"),
        (voc(PIT)[:-20], r"a\.xml is not valid XML"),
        (voc(PIT).replace("xmin", "left"), "'xmin' is missing"),
    ],
)
def test_wrong_voc_labels_are_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        open_files(tmp_path, {"a.png": None, "a.xml": text})


def test_unusable_boxes_are_reported_and_never_make_an_image_sound(tmp_path):
    files = {"a.xml": voc(("pit", 90, 6, 120, 30), ("pit", 6, 6, 5, 30)), "b.xml": voc(("pit", 200, 6, 220, 30))}
    dataset = open_files(tmp_path, {"a.png": None, "b.png": None} | files)
    assert boxes_of(dataset) == [[("pit", 89, 5, 96, 30)]]
    for remark in "crosses the border", "is empty", "outside the image", "not labelled":
        assert remark in " ".join(dataset.notes)


def test_cvat_shapes_lie_in_their_z_order(tmp_path):
    shapes = (
        '<polygon label="pit" points="10,10;20,10;20,20;10,20" z_order="1"/>'
        '<polygon label="crack" points="15,15;18,15;18,30;15,30" z_order="0"/>'
    )
    dataset = open_files(tmp_path, cvat(shapes, ""))
    assert dataset.classes == ("background", "pit", "crack")
    flawed, sound = masks_of(dataset)
    assert_array_equal(flawed, block(10, 10, 20, 20) + 2 * block(15, 20, 18, 30))
    assert not sound.any()


def test_cvat_masks_run_along_rows(tmp_path):
    mask = masks_of(
        open_files(tmp_path, cvat('<mask label="pit" rle="1, 3, 2" left="7" top="4" width="3" height="2"/>'))
    )
    assert np.argwhere(mask[0]).tolist() == [[4, 8], [4, 9], [5, 7]]


def test_cvat_turns_boxes_and_ellipses_about_their_centres(tmp_path):
    turned = '<box label="pit" xtl="20" ytl="28" xbr="60" ybr="32" rotation="90"/>'
    assert boxes_of(open_files(tmp_path, cvat(turned))) == [[("pit", 38, 10, 42, 50)]]
    [mask] = masks_of(open_files(tmp_path, cvat('<ellipse label="pit" cx="40" cy="30" rx="20" ry="5" rotation="45"/>')))
    assert mask.sum() == pytest.approx(np.pi * 20 * 5, rel=0.03)
    assert (mask[40, 50], mask[20, 50]) == (1, 0)


def test_cvat_tags_are_classes_of_whole_images(tmp_path):
    dataset = open_files(tmp_path, cvat('<tag label="pit"/>', "", '<tag label="crack"/>'))
    assert [dataset.classes[sample.image_class] for sample in dataset.samples] == ["pit", "crack"]


def test_cvat_tracks_end_where_they_leave_the_frame(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="3" ybr="4"/>'
    video = f'<annotations><track label="pit">{box.format(0, 0)}{box.format(1, 1)}</track></annotations>'
    dataset = open_files(tmp_path, dict.fromkeys(f"frame_00000{n}.PNG" for n in range(3)) | {"annotations.xml": video})
    assert names_of(dataset) == ["frame_000000.PNG", "frame_000001.PNG"]
    assert boxes_of(dataset) == [[("pit", 1, 2, 3, 4)], []]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ('<cuboid label="pit"/>', "<cuboid> shapes cannot mark a flaw"),
        ('<mask label="pit" rle="1, 3" left="7" top="4" width="3" height="2"/>', "do not add up to 3×2"),
        ('<polygon points="1,1;9,1;9,9"/>', "a class has no name"),
    ],
)
def test_wrong_cvat_shapes_are_refused(tmp_path, shape, message):
    with pytest.raises(UsageError, match=rf"annotations\.xml .*{message}"):
        open_files(tmp_path, cvat(shape))
