import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, encaps, uid

from flawlens.errors import ImageError
from flawlens.formats import read
from flawlens.formats.discovery import find_images

IMAGE = np.random.default_rng(0).integers(0, 4096, (24, 32), np.uint16)


def write(path, pixels=IMAGE, *, photometric="MONOCHROME2", bits=12, syntax=None, encoded=None, **attributes):
    header = Dataset()
    header.SOPClassUID, header.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    header.set_pixel_data(pixels, photometric, bits, generate_instance_uid=False)
    header.update(attributes)
    if encoded:
        header.PixelData = encaps.encapsulate([encoded])
        header["PixelData"].VR = "OB"
    if syntax:
        header.file_meta.TransferSyntaxUID = syntax
    header.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, depths, *, series="1.1", **attributes):
    for number, depth in enumerate(depths):
        write(
            folder / f"IM{series[-1]}{number:03}",
            np.full((4, 6), round(depth * 10), np.uint16),
            SeriesInstanceUID=series,
            ImagePositionPatient=[7, depth, 3],
            ImageOrientationPatient=[1, 0, 0, 0, 0, -1],
            PixelSpacing=[0.1, 0.2],
            **attributes,
        )


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.ImplicitVRLittleEndian, None),
        (uid.DeflatedExplicitVRLittleEndian, None),
        (uid.JPEGLosslessSV1, lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda pixels: imagecodecs.jpeg2k_encode(pixels, level=0, codecformat="j2k")),
    ],
)
@pytest.mark.filterwarnings("ignore:End of file")
def test_codecs_are_exact_and_notice_truncation(tmp_path, syntax, encode):
    path = write(tmp_path / "a.dcm", syntax=syntax, encoded=encode and encode(IMAGE))
    np.testing.assert_array_equal(read(path), IMAGE, strict=True)
    assert read(path).bits == 12
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ImageError, match="incomplete"):
        read(path)
    if encode:
        with pytest.raises(ImageError, match="incomplete"):
            read(write(path, syntax=syntax, encoded=encode(IMAGE)[:-300]))


def test_colour_jpeg(tmp_path):
    pixels = np.full((16, 16, 3), (200, 40, 90), np.uint8)
    options = {"syntax": uid.JPEGBaseline8Bit, "encoded": imagecodecs.jpeg8_encode(pixels, level=95)}
    path = write(
        tmp_path / "a.dcm", pixels, photometric="RGB", bits=8, PhotometricInterpretation="YBR_FULL_422", **options
    )
    np.testing.assert_allclose(read(path), pixels, atol=3)


def test_palette(tmp_path):
    tables = {"Red": [0, 65535], "Green": [100, 200], "Blue": [7, 0]}
    attributes = {f"{name}PaletteColorLookupTableDescriptor": [2, 0, 16] for name in tables}
    attributes |= {f"{name}PaletteColorLookupTableData": np.array(t, "<u2").tobytes() for name, t in tables.items()}
    path = write(tmp_path / "a.dcm", np.eye(2, dtype=np.uint8), photometric="PALETTE COLOR", bits=8, **attributes)
    assert np.asarray(read(path))[0].tolist() == [[65535, 200, 0], [0, 100, 7]]


def test_monochrome1_and_rescale(tmp_path):
    np.testing.assert_array_equal(read(write(tmp_path / "a.dcm", photometric="MONOCHROME1")), 4095 - IMAGE)
    scan = read(write(tmp_path / "a.dcm", RescaleSlope=1, RescaleIntercept=-1024))
    np.testing.assert_array_equal(scan, IMAGE.astype(np.int16) - 1024, strict=True)
    assert scan.bits is None
    scan = read(write(tmp_path / "a.dcm", RescaleSlope=20, RescaleIntercept=0.5))
    np.testing.assert_array_equal(scan, IMAGE * np.float32(20) + 0.5, strict=True)


PITCH = {"Modality": "DX", "ImagerPixelSpacing": [0.2, 0.4]}


@pytest.mark.parametrize(
    ("attributes", "spacing"),
    [
        ({}, None),
        ({"PixelSpacing": [0.2, 0.4]}, None),
        ({"EstimatedRadiographicMagnificationFactor": 1}, None),
        ({"PixelSpacing": [0.05, 0.1]}, (0.05, 0.1)),
        ({"PixelSpacing": [0.2, 0.4], "PixelSpacingCalibrationType": "FIDUCIAL"}, (0.2, 0.4)),
        ({"EstimatedRadiographicMagnificationFactor": 4}, (0.05, 0.1)),
        ({"DistanceSourceToDetector": 1000, "DistanceSourceToPatient": 250}, (0.05, 0.1)),
    ],
)
def test_detector_pitch_is_not_size_on_the_part(tmp_path, attributes, spacing):
    path = write(tmp_path / "a.dcm", **PITCH, **attributes)
    assert read(path).spacing == spacing
    assert spacing or "--magnification" in read(path).notes[0]
    assert read(path, magnification=2).spacing == (0.1, 0.2)
    assert read(path, spacing="3mm").spacing == (3, 3)
    assert read(path, spacing="3mm").notes == ()


def test_diconde_radiograph(tmp_path):
    path = write(tmp_path / "weld.DICONDE", photometric="MONOCHROME1", SoftwareVersions="DICONDE15", **PITCH)
    assert read(path, magnification=1).spacing == (0.2, 0.4)


def test_series_is_one_volume_in_position_order(tmp_path):
    write_series(tmp_path, [1.5, 0.5, 2.0, 1.0])
    radiograph = write(tmp_path / "overview.dcm")
    assert find_images(tmp_path) == [tmp_path, radiograph]
    scan = read(tmp_path)
    assert (scan.shape, scan.spacing) == ((4, 4, 6), (0.5, 0.1, 0.2))
    assert scan.pixels[:, 0, 0].tolist() == [5, 10, 15, 20]


def test_radiographs_of_one_series_stay_a_batch(tmp_path):
    write_series(tmp_path, [1, 1, 1])
    assert len(find_images(tmp_path)) == 3


@pytest.mark.parametrize(
    ("depths", "cause"),
    [([0, 1, 3], "gap .* IM1001 and IM1002"), ([0, 1, 1, 2], "two slices at one position: IM1001 and IM1002")],
)
def test_uneven_series_is_refused(tmp_path, depths, cause):
    write_series(tmp_path, depths)
    with pytest.raises(ImageError, match=cause):
        read(tmp_path)


def test_damaged_last_slice_does_not_shorten_the_volume(tmp_path):
    write_series(tmp_path, [0, 1, 2])
    (tmp_path / "IM1002").write_bytes((tmp_path / "IM1002").read_bytes()[:-10])
    with pytest.raises(ImageError, match="IM1002 is incomplete"):
        read(tmp_path)


def test_two_series_are_never_interleaved(tmp_path):
    write_series(tmp_path, [0, 2])
    write_series(tmp_path, [1, 3], series="1.2")
    with pytest.raises(ImageError, match="2 DICOM series"):
        read(tmp_path)


def test_multi_frame(tmp_path):
    frames = np.stack([IMAGE, IMAGE // 2, IMAGE // 3])
    scan = read(write(tmp_path / "a.dcm", frames, PixelSpacing=[0.1, 0.1], SpacingBetweenSlices=0.3))
    np.testing.assert_array_equal(scan, frames)
    np.testing.assert_array_equal(scan.pixels[1:], frames[1:])
    assert scan.spacing == (0.3, 0.1, 0.1)
    assert read(write(tmp_path / "a.dcm", frames, PixelSpacing=[0.1, 0.1], SliceThickness=2)).spacing is None
