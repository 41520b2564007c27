import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from flawlens.errors import UsageError
from flawlens.formats import read
from flawlens.formats.masks import class_colour, read_painting, write_image, write_mask


@settings(max_examples=40)
@given(
    st.sampled_from([("png", (5, 11)), ("tif", (5, 11)), ("tif", (3, 5, 11)), ("tif", (6, 5, 3))]),
    st.sampled_from([1, 2, 3, 4, 5, 17, 256]),
    st.tuples(*[st.floats(1e-8, 1e3)] * 3),
)
def test_mask_and_spacing_read_back_exactly(tmp_path_factory, kind, classes, spacing):
    suffix, shape = kind
    path, spacing = tmp_path_factory.mktemp("mask") / f"a.{suffix}", spacing[: len(shape)]
    mask = np.random.default_rng(classes).integers(0, classes, shape)
    write_mask(path, mask, spacing=spacing)
    painting = read_painting(path)
    np.testing.assert_array_equal(painting.values, mask)
    assert tuple(painting.palette[mask.max()]) == class_colour(mask.max())
    assert painting.opaque is None
    assert read(path).spacing == spacing


def test_unlabelled_pixels_are_transparent(tmp_path):
    mask, valid = np.array([[0, 1, 2, 2]], np.uint8), np.array([[True, False, True, False]])
    write_mask(tmp_path / "a.png", mask, valid=valid)
    painting = read_painting(tmp_path / "a.png")
    np.testing.assert_array_equal(painting.opaque, valid)
    np.testing.assert_array_equal(painting.values[valid], mask[valid])
    assert read(tmp_path / "a.png").spacing is None


def test_other_programs_see_the_scale(tmp_path):
    write_mask(tmp_path / "a.png", np.eye(4, dtype=bool), spacing=(0.01, 0.02))
    with Image.open(tmp_path / "a.png") as picture:
        assert (picture.mode, picture.info["dpi"]) == ("P", pytest.approx((1270, 2540)))
    write_mask(tmp_path / "a.tif", np.ones((2, 4, 5), np.uint8), spacing=(0.5, 0.01, 0.02))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert (tiff.imagej_metadata["unit"], tiff.imagej_metadata["spacing"]) == ("micron", 500)
        assert tiff.pages.first.resolution == pytest.approx((0.05, 0.1))


def test_resized_picture_loses_its_spacing(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((8, 8), np.uint8), spacing=(0.01, 0.01))
    text = PngImagePlugin.PngInfo()
    with Image.open(tmp_path / "a.png") as picture:
        text.add_text(*next(iter(picture.text.items())))
        picture.resize((4, 4)).save(tmp_path / "b.png", pnginfo=text)
    assert read(tmp_path / "b.png").spacing is None


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "axes"),
    [
        ("a.png", (6, 7), "u1", 2),
        ("a.png", (6, 7), "u2", 2),
        ("a.png", (6, 7, 3), "u1", 2),
        ("a.tif", (6, 7), "f4", 2),
        ("a.tif", (6, 7, 3), "u2", 2),
        ("a.tif", (3, 6, 7), "i2", 3),
        ("a.tif", (6, 7, 3), "f8", 3),
        ("a.tif", (5, 6, 7, 3), "u1", 3),
    ],
)
def test_images_read_back_exactly(tmp_path, name, shape, dtype, axes):
    pixels, spacing = (np.random.default_rng(0).random(shape) * 250).astype(dtype), (1 / 3, 0.008696, 0.1)[-axes:]
    write_image(tmp_path / name, pixels, spacing=spacing)
    np.testing.assert_array_equal(read(tmp_path / name), pixels, strict=True)
    assert read(tmp_path / name).spacing == spacing


def test_what_would_be_lost_is_refused(tmp_path):
    with pytest.raises(UsageError, match="0 to 255"):
        write_mask(tmp_path / "a.png", np.full((2, 2), 256))
    with pytest.raises(UsageError, match="without loss"):
        write_image(tmp_path / "a.jpg", np.zeros((2, 2), np.uint8))
    with pytest.raises(UsageError, match="without loss"):
        write_image(tmp_path / "a.png", np.zeros((2, 2, 3), np.uint16))


def test_class_colours_differ():
    assert len({class_colour(number) for number in range(256)}) == 256
