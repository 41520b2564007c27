import numpy as np
import pytest
import tifffile
from PIL import Image

from flawlens.errors import ImageError
from flawlens.formats import read, sem

VOLUME = np.random.default_rng(0).integers(0, 4096, (5, 32, 48), np.uint16)
IMAGE = VOLUME[0]


@pytest.fixture
def write(tmp_path):
    def write(pixels, **options):
        tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
        return tmp_path / "a.tif"

    return write


LAYOUTS = [
    {},
    {"bigtiff": True},
    {"byteorder": ">"},
    {"compression": "lzw", "predictor": True},
    {"compression": "zstd", "tile": (16, 16)},
    {"compression": "packbits", "metadata": None},
    {"imagej": True, "truncate": True},
    {"imagej": True, "compression": "zlib", "metadata": {"axes": "ZYX"}},
    {"ome": True, "metadata": {"axes": "ZYX"}},
    {"volumetric": True, "tile": (2, 16, 16)},
]


@pytest.mark.parametrize("options", LAYOUTS, ids=str)
def test_volume_layouts(write, options):
    scan = read(write(VOLUME, **options))
    np.testing.assert_array_equal(scan, VOLUME, strict=True)
    np.testing.assert_array_equal(scan.pixels[3, 4:9], VOLUME[3, 4:9])


@pytest.mark.parametrize("options", LAYOUTS, ids=str)
@pytest.mark.parametrize("kept", [0.3, 0.8])
def test_truncated_volume_is_never_a_shorter_one(write, options, kept):
    path = write(VOLUME, **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(ImageError, match=r"a\.tif.*incomplete"):
        read(path)


def test_header_cut_off_at_the_end_of_the_file_is_an_error(write):
    path = write(IMAGE, description="short")
    tifffile.tiffcomment(path, "a longer description, which is moved to the end of the file")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ImageError, match="incomplete: its ImageDescription"):
        read(path)


@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "f4", "f8"])
def test_pixel_types(write, dtype):
    pixels = (IMAGE / 40 - (0 if dtype[0] == "u" else 50)).astype(dtype)
    np.testing.assert_array_equal(read(write(pixels, byteorder=">")), pixels, strict=True)


def test_stacks_written_page_by_page(tmp_path):
    for plane in VOLUME:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    Image.fromarray(IMAGE).save(tmp_path / "b.tif", save_all=True, append_images=map(Image.fromarray, VOLUME[1:]))
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), VOLUME)
    np.testing.assert_array_equal(read(tmp_path / "b.tif"), VOLUME)


def test_preview_is_ignored_but_a_second_image_is_not(write):
    write(IMAGE)
    np.testing.assert_array_equal(read(write(IMAGE[::4, ::4], append=True)), IMAGE)
    with pytest.raises(ImageError, match="2 separate images"):
        read(write(IMAGE[:-1], append=True))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_channels_come_last(write, compression):
    np.testing.assert_array_equal(
        read(write(VOLUME[:3], photometric="rgb", planarconfig="separate", compression=compression)),
        np.moveaxis(VOLUME[:3], 0, -1),
    )
    both = np.stack([VOLUME, ~VOLUME])
    scan = read(write(both, ome=True, metadata={"axes": "CZYX"}, compression=compression))
    assert (scan.channels, scan.grid) == (2, VOLUME.shape)
    np.testing.assert_array_equal(scan, np.moveaxis(both, 0, -1))


def test_series_of_volumes_is_refused(write):
    with pytest.raises(ImageError, match="axes TZYX"):
        read(write(np.stack([VOLUME, VOLUME]), imagej=True, metadata={"axes": "TZYX"}))


@pytest.mark.parametrize("pixels", [IMAGE, VOLUME], ids=["image", "volume"])
def test_min_is_white_is_inverted(write, pixels):
    scan = read(write(pixels, photometric="miniswhite"))
    np.testing.assert_array_equal(scan, 65535 - pixels)
    assert "Inverted" in scan.notes[0]


def test_stated_depth(write):
    scan = read(write(IMAGE, bitspersample=12, photometric="miniswhite"))
    assert scan.bits == 12
    np.testing.assert_array_equal(scan, 4095 - IMAGE)
    assert read(write(IMAGE, ome=True, metadata={"SignificantBits": 12})).bits == 12
    assert read(write(IMAGE)).bits is None


def test_jpeg_compressed_colour(write):
    pixels = np.full((32, 32, 3), (200, 40, 90), np.uint8)
    np.testing.assert_allclose(read(write(pixels, compression="jpeg")), pixels, atol=3)


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({"resolution": (4, 2), "metadata": {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 3}}, (3e-3, 5e-4, 2.5e-4)),
        (
            {"resolution": (4, 2), "metadata": {"axes": "ZYX", "unit": "nm", "zunit": "mm", "spacing": 3}},
            (3, 5e-7, 2.5e-7),
        ),
        ({"resolution": (4, 2), "metadata": {"axes": "ZYX", "unit": "mm"}}, None),
        ({"resolution": (4, 2), "metadata": {"axes": "TYX", "unit": "mm", "spacing": 3}}, None),
        ({"resolution": (4, 2), "metadata": {"axes": "ZYX", "unit": "pixel", "spacing": 3}}, None),
        ({"resolution": (72, 72), "metadata": {"axes": "ZYX", "unit": "inch", "spacing": 3}}, None),
        ({"resolution": (508, 508), "metadata": {"axes": "ZYX", "unit": "inch", "spacing": 1}}, (25.4, 0.05, 0.05)),
    ],
)
def test_imagej_scale(write, options, spacing):
    assert read(write(VOLUME, imagej=True, **options)).spacing == (spacing and pytest.approx(spacing))


def test_ome_scale_per_axis(write):
    metadata = {"PhysicalSizeX": 20, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    assert read(write(IMAGE, ome=True, metadata=metadata)).spacing == (0.0005, 0.00002)


def test_zeiss_frame_is_found_and_a_dark_specimen_is_no_data_bar():
    scan = np.random.default_rng(0).integers(0, 255, (200, 300), np.uint8)
    scan[160:] = 0
    assert sem._framed_box_rows(scan[..., None]) == 0
    scan[160:] = scan[:40]
    scan[180:199, 1:-1], scan[182:197, 3:-3] = 0, 255
    assert sem._framed_box_rows(scan[..., None]) == 20
