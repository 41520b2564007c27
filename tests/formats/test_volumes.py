"""NRRD, MetaImage, raw, VGI, NumPy and Zarr."""

import json

import nrrd
import numpy as np
import pytest
import SimpleITK
import zarr

from flawlens.errors import ImageError, UsageError
from flawlens.formats import read

VOLUME = np.random.default_rng(0).integers(-3000, 3000, (6, 20, 30), np.int16)
VGI = """{{volume1}}
[representation]
size = 30 20 6
datatype = unsigned integer
bitsperelement = 8
[file1]
SkipHeader = 4
FileFormat = raw
Size = 30 20 6
Name = {name}
Datatype = float
BitsPerElement = 32
{{volumeprimitive1}}
[geometry]
resolution = 10 20 30
unit = µm
"""


def write_itk(path, pixels=VOLUME, *, compress=False, is_vector=False):
    image = SimpleITK.GetImageFromArray(pixels, isVector=is_vector)
    image.SetSpacing((0.1, 0.2, 0.3)[: image.GetDimension()])
    SimpleITK.WriteImage(image, str(path), compress)
    return path


@pytest.mark.parametrize("suffix", ["nrrd", "nhdr", "mha", "mhd"])
@pytest.mark.parametrize("compress", [False, True])
class TestFilesFromItk:
    def test_volume(self, tmp_path, suffix, compress):
        scan = read(write_itk(tmp_path / f"Probe ä.{suffix}", compress=compress))
        assert scan.spacing == (0.3, 0.2, 0.1)
        np.testing.assert_array_equal(scan, VOLUME, strict=True)
        np.testing.assert_array_equal(scan.pixels[2:4, 5, 7:], VOLUME[2:4, 5, 7:])

    def test_colour_image(self, tmp_path, suffix, compress):
        pixels = VOLUME[0].reshape(20, 10, 3)
        scan = read(write_itk(tmp_path / f"a.{suffix}", pixels, compress=compress, is_vector=True))
        assert (scan.channels, scan.spacing) == (3, (0.2, 0.1))
        np.testing.assert_array_equal(scan, pixels)

    def test_truncated(self, tmp_path, suffix, compress):
        path = write_itk(tmp_path / f"a.{suffix}", compress=compress)
        data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
        data.write_bytes(data.read_bytes()[:-500])
        with pytest.raises(ImageError, match="incomplete"):
            np.asarray(read(path))


@pytest.mark.parametrize("suffix", ["nhdr", "mhd", "vgi"])
@pytest.mark.parametrize("name", ["../a.raw", "..\\a.raw", "{folder}/a.raw"])
def test_header_cannot_point_outside_its_folder(tmp_path, suffix, name):
    name = name.format(folder=tmp_path)
    header = write_itk(tmp_path / f"a.{suffix.replace('vgi', 'mhd')}").read_text().replace("a.raw", name)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / f"a.{suffix}").write_text(VGI.format(name=name) if suffix == "vgi" else header, "utf-8")
    with pytest.raises(ImageError, match=r"outside its own folder|a\.raw, which is missing"):
        read(tmp_path / "in" / f"a.{suffix}")


def test_nrrd_units_byte_order_and_placeholder_spacing(tmp_path):
    path = str(tmp_path / "a.nrrd")
    header = {"encoding": "raw", "spacings": [1, 2, 3], "units": ["um", "um", "mm"]}
    nrrd.write(path, VOLUME.astype(">i2"), header, index_order="C")
    assert read(path).spacing == (3, 0.002, 0.001)
    np.testing.assert_array_equal(read(path), VOLUME, strict=True)
    nrrd.write(path, VOLUME, {"spacings": [1, 1, 1]}, index_order="C")
    assert read(path).spacing is None


def test_compressed_volume_above_the_limit_is_refused(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9000 9000 9000\nencoding: gzip\n\n"
    (tmp_path / "a.nrrd").write_text(header)
    with pytest.raises(ImageError, match="voxels, above the limit"):
        read(tmp_path / "a.nrrd")


@pytest.mark.parametrize("name", ["scan.vol", "./scan.vol", "D:\\CT data\\scan.vol"])
def test_vgi(tmp_path, name):
    (tmp_path / "scan.vgi").write_text(VGI.format(name=name), "utf-8")
    (tmp_path / "scan.vol").write_bytes(b"head" + VOLUME.astype("<f4").tobytes())
    for scan in (read(tmp_path / "scan.vgi"), read(tmp_path / "scan.vol")):
        np.testing.assert_array_equal(scan, VOLUME)
        assert scan.spacing == (0.03, 0.02, 0.01)


def test_raw(tmp_path):
    path = tmp_path / "scan.bin"
    VOLUME.astype(">i2").tofile(path)
    np.testing.assert_array_equal(read(path, raw_shape="6x20x30", raw_dtype="int16be"), VOLUME, strict=True)
    np.testing.assert_array_equal(read(path, raw_shape=(120, 30), raw_dtype=">i2"), VOLUME.reshape(120, 30))
    with pytest.raises(ImageError, match=r"take 3,600 bytes, but scan\.bin has 7,200"):
        read(path, raw_shape="6x20x30", raw_dtype="uint8")
    with pytest.raises(ImageError, match="Give --raw-shape"):
        read(path.rename(tmp_path / "scan.raw"))


@pytest.mark.parametrize(("shape", "dtype"), [("6x20x30", None), ("6x0x30", "uint8"), ("7", "uint8"), ("6x20", "u16")])
def test_wrong_raw_options(tmp_path, shape, dtype):
    with pytest.raises(UsageError):
        read(tmp_path / "a.raw", raw_shape=shape, raw_dtype=dtype)


def test_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VOLUME))
    np.testing.assert_array_equal(read(tmp_path / "a.npy"), VOLUME, strict=True)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-2])
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    for name in ("cut.npy", "objects.npy"):
        with pytest.raises(ImageError, match="incomplete or holds no array of numbers"):
            read(tmp_path / name)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_reads_only_the_chunks_asked_for(tmp_path, version):
    path = tmp_path / "a.zarr"
    zarr.create_array(path, data=VOLUME, chunks=(3, 20, 30), zarr_format=version)
    np.testing.assert_array_equal(read(path), VOLUME, strict=True)
    (path / ("1.0.0" if version == 2 else "c/1/0/0")).write_bytes(b"damaged")
    np.testing.assert_array_equal(read(path).pixels[:3], VOLUME[:3])
    with pytest.raises(ImageError, match=r"a\.zarr is damaged"):
        read(path).pixels[3]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("channels", [1, 2])
def test_ome_zarr(tmp_path, version, channels):
    pixels = np.stack([VOLUME, -VOLUME][:channels])[None]
    image = {
        "axes": [{"name": "t"}, {"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "zyx")],
        "datasets": [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 3, 2, 1]}]}],
        "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 10, 1, 1]}],
    }
    attributes = {"multiscales": [image]} if version == 2 else {"ome": {"multiscales": [image]}}
    zarr.create_group(tmp_path / "a", zarr_format=version, attributes=attributes).create_array("0", data=pixels)
    scan = read(tmp_path / "a")
    assert (scan.spacing, scan.channels) == ((0.03, 0.002, 0.001), channels)
    np.testing.assert_array_equal(scan, np.moveaxis(pixels[0], 0, -1).squeeze())


@pytest.mark.parametrize("field", ["compressor", "filters"])
def test_zarr_2_never_unpickles(tmp_path, field):
    zarr.create_array(tmp_path / "a.zarr", data=VOLUME, zarr_format=2)
    header, codec = tmp_path / "a.zarr/.zarray", {"id": "pickle"}
    header.write_text(json.dumps(json.loads(header.read_text()) | {field: [codec] if field == "filters" else codec}))
    with pytest.raises(ImageError, match="pickle"):
        read(tmp_path / "a.zarr")


def test_zarr_3_never_unpickles(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VOLUME)
    header = json.loads((tmp_path / "a.zarr/zarr.json").read_text())
    header["codecs"].append({"name": "numcodecs.pickle", "configuration": {}})
    (tmp_path / "a.zarr/zarr.json").write_text(json.dumps(header))
    with pytest.raises(ImageError, match="pickle"):
        read(tmp_path / "a.zarr")


@pytest.mark.parametrize(
    ("lines", "order", "padding"),
    [
        ("", "<", 0),
        ("BinaryDataByteOrderMSB = True\n", ">", 0),
        ("ElementByteOrderMSB = True\n", ">", 0),
        ("HeaderSize = 7\n", "<", 7),
        ("HeaderSize = -1\n", "<", 7),
    ],
)
def test_metaimage_byte_orders_and_header_sizes_read_as_in_itk(tmp_path, lines, order, padding):
    volume = np.arange(-30, 30, dtype=np.int16).reshape(3, 4, 5) * 500
    (tmp_path / "a.raw").write_bytes(bytes(padding) + volume.astype(f"{order}i2").tobytes())
    header = tmp_path / "a.mhd"
    header.write_text(f"NDims = 3\nDimSize = 5 4 3\nElementType = MET_SHORT\n{lines}ElementDataFile = a.raw\n")
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(header)), volume)
    np.testing.assert_array_equal(np.asarray(read(header)), volume)
