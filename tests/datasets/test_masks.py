import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from labelled import GRID, coloured, flaws, masks_of, open_files, photo, with_masks, with_palette, write
from numpy.testing import assert_array_equal
from PIL import Image

from flawlens.datasets import open_dataset
from flawlens.errors import UsageError
from flawlens.formats.masks import write_mask

BLACK, WHITE, RED, BLUE, GREEN = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 0, 255), (0, 160, 0)
ONE, TWO = flaws(1), flaws(1, 2)


def painted_over(mask, *colours, opacity=1.0, under=None):
    under = np.dstack([photo()] * 3) if under is None else under
    paint = coloured(mask, BLACK, *colours) * opacity + under * (1 - opacity)
    return np.where(mask[..., None] > 0, paint, under).astype(np.uint8)


def soft(picture):
    return cv2.GaussianBlur(picture, (0, 0), 0.8)


EXACT = {
    "0 and 1": (ONE, ONE, ["flaw"]),
    "0 and 255": (ONE * 255, ONE, ["flaw"]),
    "one bit": (ONE > 0, ONE, ["flaw"]),
    "one bit, black on white": (ONE == 0, ONE, ["flaw"]),
    "16 bit white": (ONE * np.uint16(65535), ONE, ["flaw"]),
    "16 bit numbers": (TWO.astype(np.uint16), TWO, ["class 1", "class 2"]),
    "black on white": (255 - ONE * 255, ONE, ["flaw"]),
    "grey stored as RGB": (coloured(ONE, BLACK, WHITE), ONE, ["flaw"]),
    "numbers": (TWO, TWO, ["class 1", "class 2"]),
    "numbers with a gap": (flaws(1, 3), flaws(1, 3), ["class 1", "class 2", "class 3"]),
    "grey levels": (coloured(TWO, 0, 128, 255), TWO, ["class 128", "class 255"]),
    "palette of numbers": (with_palette(TWO, BLACK, RED, BLUE), TWO, ["class 1", "class 2"]),
    "palette with white first": (with_palette(ONE, WHITE, BLACK), ONE, ["flaw"]),
    "palette with black last": (with_palette(1 - ONE, RED, BLACK), ONE, ["red"]),
    "colours on black": (coloured(TWO, BLACK, BLUE, RED), TWO, ["blue", "red"]),
    "colours on white": (coloured(TWO, WHITE, BLACK, RED), TWO, ["black", "red"]),
    "painted over the photo": (painted_over(TWO, BLUE, RED), TWO, ["blue", "red"]),
    "translucent over the photo": (painted_over(TWO, BLUE, RED, opacity=0.4), TWO, ["blue", "red"]),
    "white over the photo": (painted_over(ONE, WHITE), ONE, ["flaw"]),
    "black over the photo": (painted_over(ONE, BLACK), ONE, ["flaw"]),
}


@pytest.mark.parametrize(("saved", "truth", "classes"), EXACT.values(), ids=EXACT)
def test_each_kind_of_mask_reads_exactly(tmp_path, saved, truth, classes):
    dataset = open_dataset(with_masks(tmp_path, saved))
    mask, valid = dataset.samples[0].read_mask()
    assert_array_equal(mask, truth)
    assert (mask.dtype, valid, dataset.kind, dataset.classes) == (np.uint8, None, "masks", ("background", *classes))


BLENDED = {
    "soft": (soft(ONE * 255), ".png", ONE),
    "soft, black on white": (soft(255 - ONE * 255), ".png", ONE),
    "soft colours": (soft(coloured(TWO, BLACK, BLUE, RED)), ".png", TWO),
    "soft grey levels": (soft(coloured(TWO, 0, 128, 255)), ".png", TWO),
    "soft fractions": (soft(ONE.astype(np.float32)), ".tif", ONE),
    "JPEG": (ONE * 255, ".jpg", ONE),
    "JPEG, black on white": (255 - ONE * 255, ".jpg", ONE),
    "JPEG colours": (coloured(TWO, BLACK, GREEN, RED), ".jpg", TWO),
    "JPEG colours on white": (coloured(TWO, WHITE, BLUE, RED), ".jpg", TWO),
    "JPEG, a dark colour beside white": (coloured(TWO, BLACK, WHITE, GREEN), ".jpg", TWO),
    "JPEG over the photo": (painted_over(TWO, BLUE, RED), ".jpg", TWO),
    "JPEG saved again as PNG": (cv2.imdecode(cv2.imencode(".jpg", ONE * 255, [1, 60])[1], 0), ".png", ONE),
}


@pytest.mark.parametrize(("saved", "suffix", "truth"), BLENDED.values(), ids=BLENDED)
def test_blends_go_to_the_nearest_class(tmp_path, saved, suffix, truth):
    dataset = open_dataset(with_masks(tmp_path, saved, suffix=suffix))
    assert len(dataset.classes) == truth.max() + 1
    assert (masks_of(dataset)[0] != truth).sum() < 0.15 * np.count_nonzero(truth)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_paint_is_lifted_off_a_colour_photo(tmp_path, suffix):
    under = np.dstack([photo(), photo() // 2 + 40, photo() // 3 + 20])
    files = {"a.png": under, f"a_mask{suffix}": painted_over(ONE, BLUE, under=under)}
    dataset = open_files(tmp_path, files | {"b.png": under, f"b_mask{suffix}": under})
    flawed, sound = masks_of(dataset)
    assert dataset.classes == ("background", "blue")
    assert (flawed != ONE).sum() <= (0.2 * ONE.sum() if suffix == ".jpg" else 0)
    assert not sound.any()


def test_a_thin_crack_survives_jpeg(tmp_path):
    crack = cv2.line(np.zeros(GRID, np.uint8), (5, 9), (90, 50), 1)
    assert_array_equal(masks_of(open_dataset(with_masks(tmp_path, crack * 255, suffix=".jpg")))[0], crack)


def test_the_mapping_is_stated(tmp_path):
    assert open_dataset(with_masks(tmp_path, 255 - ONE * 255)).notes == ["Masks: 0 = flaw; 255 = background."]


def test_styles_may_differ_between_files(tmp_path):
    assert_array_equal(masks_of(open_dataset(with_masks(tmp_path / "a", ONE, ONE * 255, ONE > 0))), [ONE] * 3)
    in_any_order = with_palette(TWO, BLACK, BLUE, RED), with_palette(flaws(2, 1), BLACK, RED, BLUE)
    assert_array_equal(masks_of(open_dataset(with_masks(tmp_path / "b", *in_any_order))), [TWO] * 2)


MOSTLY = (np.indices(GRID)[1] < 60).astype(np.uint8)
INSTANCES = np.zeros(GRID, np.uint8)
INSTANCES[4:60:4, 4:92:8] = np.arange(1, 155).reshape(14, 11)
AMBIGUOUS = {
    "either colour": (MOSTLY * 255, "white=flaw", MOSTLY),
    "either colour, black": (MOSTLY * 255, "black=flaw", 1 - MOSTLY),
    "255 among numbers": (flaws(1, 2, 255), "255=ignore", TWO),
    "paint on a clear layer": (coloured(ONE, (0, 0, 0, 0), (*RED, 255)), "transparent=background", ONE),
    "numbers from 1": (ONE + 1, "1=background", ONE),
    "a number for each flaw": (INSTANCES, "one-class", INSTANCES > 0),
    "black on a colour": (coloured(ONE, GREEN, BLACK), "#00a000=background", ONE),
}


@pytest.mark.parametrize(("saved", "labels", "truth"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_ambiguous_masks_ask_for_the_option_that_settles_them(tmp_path, saved, labels, truth):
    with pytest.raises(UsageError, match=f'--labels "?{labels}'):
        open_dataset(with_masks(tmp_path, saved))
    assert_array_equal(masks_of(open_dataset(tmp_path, labels=labels))[0], truth)


def test_transparent_and_ignored_pixels_are_not_labelled(tmp_path):
    scribbles = coloured(TWO, (0, 0, 0, 0), (*RED, 255), (*BLACK, 255))
    mask, valid = open_dataset(with_masks(tmp_path / "a", scribbles)).samples[0].read_mask()
    assert_array_equal([mask, valid], [ONE, TWO > 0])
    mask, valid = open_dataset(with_masks(tmp_path / "b", TWO), labels="2=ignore").samples[0].read_mask()
    assert_array_equal([mask, valid], [ONE, TWO != 2])


@pytest.mark.parametrize(
    ("saved", "text"),
    [
        (TWO, "oxide\ncrack\n"),
        (TWO, "_background_\r\noxide\r\ncrack\r\n"),
        (TWO, "# Our classes\n0 matrix\n1 oxide\n2 crack"),
        (coloured(TWO, BLACK, BLUE, RED), "#0000FF = oxide\nred=crack"),
    ],
)
def test_classes_txt_names_the_classes(tmp_path, saved, text):
    dataset = open_files(with_masks(tmp_path, saved), {"classes.txt": text})
    assert dataset.classes == ("background", "oxide", "crack")
    assert_array_equal(masks_of(dataset)[0], TWO)


@pytest.mark.parametrize(
    ("labels", "truth"),
    [("1=crack, 2=crack", flaws(1, 1)), ("1=background", flaws(0, 1)), ("2=crack; other=background", flaws(0, 1))],
)
def test_labels_merge_and_drop_classes(tmp_path, labels, truth):
    assert_array_equal(masks_of(open_dataset(with_masks(tmp_path, TWO), labels=labels))[0], truth)


@pytest.mark.parametrize(
    ("saved", "suffix", "message"),
    [
        (ONE[:32], ".png", r"0\.png is 96×32 pixels, but .*0\.png is 96×64"),
        (photo(seed=1), ".png", r"0\.png looks like a photo"),
        (TWO, ".jpg", "JPEG compression has mixed up"),
        (flaws(), ".png", "no flaw at all"),
        (b"\x89PNG\r\n", ".png", r"masks.0\.png is damaged"),
    ],
)
def test_unusable_masks_get_one_message(tmp_path, saved, suffix, message):
    with pytest.raises(UsageError, match=message):
        open_dataset(with_masks(tmp_path, saved, suffix=suffix))


@pytest.mark.parametrize("labels", ["nonsense", "per-folder, one-class", "line-width=4", "coco", "per-folder"])
def test_labels_that_cannot_apply_are_refused(tmp_path, labels):
    with pytest.raises(UsageError, match=r"--labels|no labels of the kind"):
        open_dataset(with_masks(tmp_path, ONE), labels=labels)


def test_an_inverted_mask_is_pointed_out(tmp_path):
    dataset = open_dataset(with_masks(tmp_path, ONE * 255, ONE * 255, ONE * 255, 255 - ONE * 255))
    assert "3.png marks 94% of its image as flaw" in dataset.notes[-1]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_turns_with_its_photo(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    files = {"tagged.jpg": (ONE * 255, {"exif": exif}), "tagged_mask.png": (ONE, {"exif": exif})}
    upright = open_files(tmp_path, files).samples[0].read_mask()[0]
    files = {"upright.jpg": (ONE * 255, {"exif": exif}), "upright_mask.png": upright}
    if orientation > 4:
        files |= {"stored.jpg": (ONE * 255, {"exif": exif}), "stored_mask.png": ONE}
    for sample in open_files(tmp_path, files).samples:
        assert_array_equal(sample.read_mask()[0], np.asarray(sample.read()) > 127)


@settings(max_examples=30)
@given(arrays(np.uint8, (6, 7), elements=st.integers(0, 9)), arrays(bool, (6, 7)))
def test_written_masks_read_back_the_same(tmp_path_factory, mask, valid):
    mask[0, :2], valid[0, :2] = (0, 1), True
    root = write(tmp_path_factory.mktemp("written"), {"a.png": photo((6, 7))})
    write_mask(root / "a_mask.png", mask, valid=valid)
    read, read_valid = open_dataset(root).samples[0].read_mask()
    assert_array_equal(read, mask * valid)
    assert_array_equal(True if read_valid is None else read_valid, valid)


@pytest.mark.parametrize(
    "mask", [ONE > 0, ONE.astype(np.int64), ONE * 255.0, ONE[..., None], coloured(ONE, BLACK, RED), ONE.T.copy().T]
)
def test_array_pairs(mask):
    assert_array_equal(masks_of(open_dataset(zip([photo()], [mask], strict=True))), [ONE])


def test_volumes_have_masks_too(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([photo()] * 5))
    write_mask(tmp_path / "a_mask.tif", np.stack([TWO] * 5))
    sample = open_dataset(tmp_path).samples[0]
    assert_array_equal(sample.read_mask()[0], [TWO] * 5)
    assert [(box.class_number, box.start, box.stop) for box in sample.read_boxes()] == [
        (1, (0, 16, 7), (5, 37, 28)),
        (2, (0, 16, 37), (5, 37, 58)),
    ]


@pytest.mark.parametrize(
    "data", [[], (photo(), ONE), [(photo(), ONE[:9])], [(photo(), ONE - 1.0)], [(photo(), "mask.png")]]
)
def test_wrong_arrays_get_a_message(data):
    with pytest.raises(UsageError, match="array"):
        open_dataset(data)
