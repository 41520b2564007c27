import base64

import cv2
import numpy as np
import pytest
from labelled import GRID, block, boxes_of, flaws, labelme, masks_of, open_files, photo, square
from numpy.testing import assert_array_equal
from PIL import Image

from flawlens.errors import UsageError


def as_text(pixels):
    return base64.b64encode(cv2.imencode(".png", pixels)[1].tobytes()).decode()


def open_shapes(root, *shapes, **options):
    return open_files(root, {"a.png": None, "a.json": labelme(*shapes)}, **options)


@pytest.mark.parametrize(
    ("kind", "points", "truth"),
    [
        ("polygon", square(5, 6, 9), block(5, 6, 14, 15)),
        (None, square(-5, 60, 9), block(0, 60, 4, 64)),
        ("rectangle", [[14, 15], [5, 6]], block(5, 6, 14, 15)),
        ("point", [[10.5, 20.5]], block(9, 19, 12, 22)),
        ("line", [[10.5, 20.5], [30.5, 20.5]], block(9, 19, 32, 22)),
        ("linestrip", [[10.5, 9.5], [10.5, 20.5], [30.5, 20.5]], block(9, 19, 32, 22) | block(9, 8, 12, 22)),
    ],
)
def test_each_shape_covers_its_pixels(tmp_path, kind, points, truth):
    assert_array_equal(masks_of(open_shapes(tmp_path, ("pit", kind, points), labels="fill-boxes")), [truth])


def test_a_circle_is_its_centre_and_a_point_on_the_rim(tmp_path):
    [mask] = masks_of(open_shapes(tmp_path, ("pit", "circle", [[17.5, 26.5], [28, 26.5]])))
    assert (mask != flaws(1)).sum() < 0.03 * mask.sum()


def test_lines_have_the_width_asked_for(tmp_path):
    [mask] = masks_of(open_shapes(tmp_path, ("crack", "line", [[10, 20], [80, 20]]), labels="line-width=7"))
    assert mask[:, 40].sum() == 7


def test_later_shapes_cut_holes_and_leave_pixels_unlabelled(tmp_path):
    shapes = ("pit", square(5, 5, 20)), ("_background_", square(8, 8, 4)), ("__ignore__", square(20, 20, 9))
    dataset = open_shapes(tmp_path, *((label, "polygon", points) for label, points in shapes))
    mask, valid = dataset.samples[0].read_mask()
    assert dataset.classes == ("background", "pit")
    assert_array_equal(valid, 1 - block(20, 20, 29, 29))
    assert_array_equal(mask, (block(5, 5, 25, 25) - block(8, 8, 12, 12)) * valid)


def test_names_that_look_the_same_are_one_class(tmp_path):
    names = "Riß lang", "riß\xa0lang ", "Riß  lang\0", "\x1b[32mRiß lang\x1b[0m", "\ufeffRiß lang"
    assert open_shapes(tmp_path, *((name, "point", [[9, 9]]) for name in names)).classes == ("background", "Riß lang")


def test_a_mask_shape_may_hang_over_the_border(tmp_path):
    document = labelme(("pit", "mask", [[-2, 4], [2, 6]]))
    document["shapes"][0]["mask"] = as_text(np.eye(5, dtype=np.uint8) * 255)
    [mask] = masks_of(open_files(tmp_path, {"a.png": None, "a.json": document}))
    assert np.argwhere(mask).tolist() == [[6, 0], [7, 1], [8, 2]]


def test_the_image_inside_is_used_when_there_is_no_other(tmp_path):
    document = labelme(("pit", "polygon", square(5, 6, 9)), imagePath="..\\gone.png", imageData=as_text(photo()))
    [sample] = open_files(tmp_path, {"a.json": document}).samples
    assert_array_equal([np.asarray(sample.read()), sample.read_mask()[0]], [photo(), block(5, 6, 14, 15)])


def test_flags_are_classes_of_whole_images(tmp_path):
    files = {f"{name}.json": labelme(flags={"good": name == "a", "pit": name == "b"}) for name in "abc"}
    dataset = open_files(tmp_path, files | dict.fromkeys(["a.png", "b.png", "c.png"]))
    assert [dataset.classes[sample.image_class] for sample in dataset.samples] == ["good", "pit"]


@pytest.mark.parametrize("orientation", range(5, 9))
def test_shapes_drawn_on_the_stored_pixels_turn_with_the_photo(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    files = {
        "a.jpg": (block(5, 6, 14, 15) * 255, {"exif": exif}),
        "a.json": labelme(("pit", "polygon", square(5, 6, 9))),
    }
    dataset = open_files(tmp_path, files)
    bright = np.asarray(dataset.samples[0].read()) > 127
    assert bright.shape == GRID[::-1]
    assert_array_equal(masks_of(dataset), [bright])
    assert_array_equal(block(*map(int, boxes_of(dataset)[0][0][1:]), grid=bright.shape), bright)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (("pit", "star", [[1, 1]]), "shape type star"),
        ((None, "point", [[1, 1]]), "class has no name"),
        (("pit", "point", [[1, None]]), "coordinate is missing"),
        (("pit", "polygon", []), "0 points"),
    ],
)
def test_wrong_shapes_are_refused(tmp_path, shape, message):
    with pytest.raises(UsageError, match=rf"a\.json is not valid as LabelMe labels: .*{message}"):
        open_shapes(tmp_path, shape)
