import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from flawlens.errors import ImageError
from flawlens.formats import read
from flawlens.formats.masks import read_orientation, read_painting

RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
GREY = RGB[..., 0]


def save(path, pixels, **options):
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


@pytest.mark.parametrize(("samples", "kept"), [(1, 0), (2, 0), (3, slice(3)), (4, slice(3))])
def test_16_bit_png_keeps_its_depth(tmp_path, samples, kept):
    pixels = np.random.default_rng(1).integers(0, 2**16, (9, 7, samples), np.uint16)
    (tmp_path / "Prüfung 1.PNG").write_bytes(imagecodecs.png_encode(pixels))
    np.testing.assert_array_equal(read(tmp_path / "Prüfung 1.PNG"), pixels[..., kept], strict=True)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_grey_is_one_channel_however_it_is_stored(tmp_path, suffix, mode):
    scan = read(save(tmp_path / f"a.{suffix}", Image.fromarray(GREY).convert(mode)))
    assert scan.channels == 1
    np.testing.assert_array_equal(scan, GREY, strict=True)


def test_one_coloured_pixel_keeps_the_colours(tmp_path):
    pixels = np.zeros((700, 300, 3), np.uint8)
    pixels[-1, -1, 2] = 1
    assert read(save(tmp_path / "a.png", pixels)).channels == 3


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_palette_is_resolved_for_images_and_kept_for_labels(tmp_path, suffix):
    picture = Image.fromarray(RGB).quantize(5)
    path = save(tmp_path / f"a.{suffix}", picture)
    np.testing.assert_array_equal(read(path), picture.convert("RGB"))
    painting = read_painting(path)
    np.testing.assert_array_equal(painting.values, picture)
    np.testing.assert_array_equal(painting.palette[painting.values], picture.convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_one_bit_is_black_and_white(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", GREY > 99)
    for values in (read(path), read_painting(path).values):
        np.testing.assert_array_equal(values, (GREY > 99) * np.uint8(255), strict=True)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("code", range(1, 9))
def test_orientation_is_applied_to_images_and_labels_alike(tmp_path, suffix, code):
    exif = Image.Exif()
    exif[0x0112] = code
    path = save(tmp_path / f"a.{suffix}", GREY, exif=exif)
    with Image.open(
        save(tmp_path / "plain.png", np.asarray(read(save(tmp_path / f"b.{suffix}", GREY))), exif=exif)
    ) as p:
        expected = np.asarray(ImageOps.exif_transpose(p))
    np.testing.assert_array_equal(read(path), expected)
    np.testing.assert_array_equal(read_painting(path).values, expected)
    assert read_painting(path).orientation == read_orientation(path) == code


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"keep_rgb": True}])
def test_jpeg_equals_pillow(tmp_path, options):
    path = save(tmp_path / "a.jpg", RGB, **options)
    with Image.open(path) as expected:
        np.testing.assert_array_equal(read(path), expected)
    assert read_painting(path).lossy


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_has_its_true_colours(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", Image.new("CMYK", (16, 16), (0, 155, 255, 51)))
    np.testing.assert_allclose(np.asarray(read(path))[8, 8], (204, 80, 0), atol=2)


def test_jpeg_with_camera_quirks_is_read(tmp_path):
    data = save(tmp_path / "a.jpg", RGB).read_bytes()
    quirks = {
        "trailer": data + b"maker's notes",
        "padding": data[:-2] + bytes(40) + data[-2:],
        "gap": data.replace(b"\xff\xda", b"\0\0\xff\xda", 1),
    }
    for name, quirky in quirks.items():
        (tmp_path / f"{name}.jpg").write_bytes(quirky)
        np.testing.assert_array_equal(read(tmp_path / f"{name}.jpg"), read(tmp_path / "a.jpg"))


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.003, 0.5, 0.98])
def test_truncated_file_is_an_error(tmp_path, suffix, kept):
    path = save(tmp_path / f"cut.{suffix}", RGB)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(ImageError, match=rf"cut\.{suffix}.* again"):
        read(path)


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(5000)], ids=["end marker", "zeros"])
def test_truncated_jpeg_is_an_error_whatever_follows(tmp_path, ending):
    path = save(tmp_path / "cut.jpg", RGB)
    path.write_bytes(path.read_bytes()[:1500] + ending)
    with pytest.raises(ImageError, match="damaged or incomplete"):
        read(path)


def test_oversized_header_is_refused_without_allocating(tmp_path):
    data = save(tmp_path / "a.png", GREY).read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:])
    tracemalloc.start()
    with pytest.raises(ImageError, match="60,000 × 60,000 pixels, above the limit"):
        read(tmp_path / "a.png")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_pillows_own_size_limit_does_not_apply(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    for suffix in ("png", "jpg", "bmp"):
        assert read(save(tmp_path / f"a.{suffix}", GREY)).shape == (48, 64)
    assert Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
@pytest.mark.parametrize("dpi", [72, 96, 300, 1200])
def test_dpi_is_no_pixel_size(tmp_path, suffix, dpi):
    scan = read(save(tmp_path / f"a.{suffix}", GREY, dpi=(dpi, dpi)))
    assert scan.spacing is None
    assert bool(scan.notes) == (dpi == 1200)


def test_dpi_is_a_pitch_only_when_the_user_says_so(tmp_path):
    path = save(tmp_path / "a.tif", GREY, dpi=(254, 127))
    assert read(path, magnification=2).spacing == pytest.approx((0.1, 0.05))
    with pytest.raises(ImageError, match="no detector pitch"):
        read(save(tmp_path / "b.png", GREY, dpi=(96, 96)), magnification=2)


def test_content_outranks_the_suffix(tmp_path):
    np.testing.assert_array_equal(read(save(tmp_path / "a.jpg", RGB, format="PNG")), RGB)


def test_transparency_marks_unlabelled_pixels(tmp_path):
    painting = read_painting(save(tmp_path / "a.png", np.dstack([RGB, (GREY > 9) * np.uint8(255)])))
    np.testing.assert_array_equal(painting.values, RGB)
    np.testing.assert_array_equal(painting.opaque, GREY > 9)
    assert read_painting(save(tmp_path / "b.png", Image.fromarray(RGB).convert("RGBA"))).opaque is None


def test_animation_is_refused(tmp_path):
    path = save(tmp_path / "a.png", GREY, save_all=True, append_images=[Image.fromarray(~GREY)])
    with pytest.raises(ImageError, match="animation"):
        read(path)


@pytest.mark.parametrize("pixels", [GREY[:, :61], RGB[:, :61]], ids=["grey", "colour"])
def test_bmp_stored_top_down_or_with_a_wrong_file_size(tmp_path, pixels):
    path = save(tmp_path / "a.bmp", pixels)
    data = path.read_bytes()
    path.write_bytes(data[:22] + struct.pack("<i", -len(pixels)) + data[26:])
    np.testing.assert_array_equal(read(path), pixels[::-1])
    path.write_bytes(data[:2] + struct.pack("<I", len(data) + 2) + data[6:])
    np.testing.assert_array_equal(read(path), pixels)
