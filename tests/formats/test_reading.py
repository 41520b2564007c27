"""Arrays, options, stacks and lazy slicing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices
from PIL import Image

from flawlens.errors import ImageError, UsageError
from flawlens.formats import read
from flawlens.formats.guards import check_size
from flawlens.formats.lazy import LazyPixels
from flawlens.formats.masks import write_image

VOLUME = np.random.default_rng(0).integers(0, 256, (12, 7, 9), np.uint8)


@pytest.mark.parametrize(
    ("given_shape", "stack", "shape", "channels"),
    [
        ((8, 9), False, (8, 9), 1),
        ((8, 9, 1), False, (8, 9), 1),
        ((1, 8, 9), False, (8, 9), 1),
        ((8, 9, 2), False, (8, 9, 2), 2),
        ((8, 9, 4), False, (8, 9, 3), 3),
        ((8, 9, 5), False, (8, 9, 5), 1),
        ((8, 9, 3), True, (8, 9, 3), 1),
        ((3, 8, 9), True, (3, 8, 9), 1),
        ((5, 8, 9, 4), False, (5, 8, 9, 3), 3),
    ],
)
def test_array_axes(given_shape, stack, shape, channels):
    scan = read(np.random.default_rng(0).random(given_shape), stack=stack)
    assert (scan.shape, np.asarray(scan).shape, scan.channels) == (shape, shape, channels)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 8, 9)), "three colours or three slices"),
        (np.zeros(5), "has the shape"),
        (np.zeros((2, 3, 8, 9)), "has the shape"),
        (np.zeros((0, 9)), "no pixels"),
        (np.zeros((8, 9), complex), "complex128"),
    ],
)
def test_doubtful_array_is_refused(array, cause):
    with pytest.raises(ImageError, match=f"The array .*{cause}"):
        read(array)


@pytest.mark.parametrize("pixels", [VOLUME, VOLUME[0]], ids=["volume", "image"])
def test_array_types(pixels):
    np.testing.assert_array_equal(read(pixels > 99), (pixels > 99) * np.uint8(255), strict=True)
    np.testing.assert_array_equal(read(pixels.astype(np.float16)), pixels.astype(np.float32), strict=True)
    np.testing.assert_array_equal(read(pixels.astype(">u2")), pixels.astype(np.uint16), strict=True)


def test_spacing_and_magnification():
    scan = read(VOLUME[0], spacing="200um", magnification=4)
    assert scan.spacing == read(scan).spacing == (0.05, 0.05)
    assert read(scan, spacing=(1, 2)).spacing == (1, 2)
    with pytest.raises(UsageError, match="above zero"):
        read(scan, magnification=0)


def test_missing_and_foreign_files(tmp_path):
    (tmp_path / "a.heic").write_bytes(b"....ftypheic")
    (tmp_path / "page.png").write_text("<html>")
    for name, cause in [("gone.png", "cannot be opened"), ("a.heic", "Save it as PNG"), ("page.png", "not a PNG")]:
        with pytest.raises(ImageError, match=f"{name} .*{cause}"):
            read(tmp_path / name)


def test_large_scans_are_within_the_limits():
    check_size((20_000, 20_000), 4)
    check_size((2_000, 10_000, 10_000))


@given(basic_indices(VOLUME.shape, allow_newaxis=True))
def test_lazy_pixels_index_like_an_array(index):
    lazy = LazyPixels("test", VOLUME.shape, VOLUME.dtype, VOLUME.__getitem__)
    np.testing.assert_array_equal(lazy[index], VOLUME[index], strict=True)


@pytest.fixture
def slices(tmp_path):
    for z, plane in enumerate(VOLUME):
        write_image(tmp_path / f"scan2_{z + 1}.png", plane, spacing=(0.1, 0.1))
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "._scan2_1.png").touch()
    return tmp_path


def test_stack_is_in_numeric_order(slices):
    scan = read(slices, stack=True)
    np.testing.assert_array_equal(scan, VOLUME, strict=True)
    assert scan.spacing is None
    assert "distance between slices" in scan.notes[0]
    with pytest.raises(UsageError, match="--stack"):
        read(slices)


def test_stack_with_a_gap_is_refused(slices):
    (slices / "scan2_10.png").unlink()
    with pytest.raises(ImageError, match=r"gap between scan2_9\.png and scan2_11\.png"):
        read(slices, stack=True)


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        ("scan2_3.png", VOLUME[0, 1:], "scan2_3.png is 6 × 9"),
        ("scan2_1.png", VOLUME[0].astype(np.uint16), "sizes or types"),
        ("preview.png", VOLUME[0], "not numbered slices"),
        ("scan3_13.png", VOLUME[0], "order is in doubt"),
        ("scan2_03.png", VOLUME[0], "order is in doubt"),
    ],
)
def test_mixed_stack_is_refused(slices, name, pixels, cause):
    write_image(slices / name, pixels)
    with pytest.raises(ImageError, match=cause):
        read(slices, stack=True)


def test_colour_stack_with_black_outer_slices(tmp_path):
    volume = np.zeros((3, 4, 5, 3), np.uint8)
    volume[1, ..., 0] = 200
    for z, plane in enumerate(volume):
        Image.fromarray(plane).save(tmp_path / f"{z}.bmp")
    np.testing.assert_array_equal(read(tmp_path, stack=True), volume)
