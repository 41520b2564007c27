import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from pydicom import uid
from pydicom.encaps import encapsulate

from flawlens import formats
from flawlens.formats import registry
from flawlens.formats.discovery import find_images
from flawlens.formats.untrusted import NotTaken, TooLarge, require_harmless

SMALL, LARGE = np.zeros((16, 16), np.uint8), np.zeros((2000, 2000), np.uint8)
LIMIT = 10**5


def write_dicom(path, syntax, pixel_data):
    """Its header states the small picture, whatever it holds."""
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    data.set_pixel_data(SMALL, "MONOCHROME2", 8)
    data.file_meta.TransferSyntaxUID, data.PixelData = syntax, pixel_data
    data.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize(
    ("syntax", "pack"),
    [
        (uid.DeflatedExplicitVRLittleEndian, np.ndarray.tobytes),
        (uid.JPEGBaseline8Bit, lambda pixels: encapsulate([imagecodecs.jpeg8_encode(pixels)])),
        (uid.JPEGLSLossless, lambda pixels: encapsulate([imagecodecs.jpegls_encode(pixels)])),
        (uid.JPEG2000Lossless, lambda pixels: encapsulate([imagecodecs.jpeg2k_encode(pixels)])),
    ],
)
def test_a_dicom_header_is_not_believed_over_its_content(tmp_path, syntax, pack):
    write_dicom(path := tmp_path / "a.dcm", syntax, pack(SMALL))
    require_harmless(path, LIMIT)
    write_dicom(path, syntax, pack(LARGE))
    with pytest.raises(TooLarge):
        require_harmless(path, LIMIT)


@pytest.mark.parametrize(
    "content",
    [
        {"data": LARGE, "compression": "zlib"},
        {"data": LARGE.reshape(100, 200, 200), "compression": "zlib"},
        {"data": SMALL, "compression": "zlib", "tile": (1024, 1024)},
        {"data": iter([imagecodecs.jpeg8_encode(LARGE)]), "compression": "jpeg", "shape": (16, 16), "dtype": "u1"},
    ],
)
def test_all_that_a_tiff_unpacks_to_is_counted(tmp_path, content):
    tifffile.imwrite(tmp_path / "a.tif", **content)
    with pytest.raises(TooLarge):
        require_harmless(tmp_path / "a.tif", LIMIT)


def test_files_of_real_equipment_pass(real_data):
    passed = 0
    for path in filter(lambda path: path.is_file(), find_images(real_data / "format-samples")):
        try:
            formats.read(path)
        except formats.reading.ImageError:
            continue
        if registry.identify(path).name in ("NRRD", "MetaImage", "VGI"):
            with pytest.raises(NotTaken):
                require_harmless(path, 2**26)
        else:
            require_harmless(path, 2**26)
            passed += 1
    assert passed > 20
