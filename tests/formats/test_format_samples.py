"""Files written by other programs, against the values that their reference libraries give."""

import json

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile

from flawlens.formats import read
from flawlens.formats.masks import read_painting


@pytest.fixture(scope="module")
def samples(real_data):
    folder = real_data / "format-samples"
    entries = json.loads((folder / "expected.json").read_text())
    return {folder / name: entry for name, entry in entries.items() if not name.startswith("labels/")}


def stored_values(path, entry):
    """Undo what reading does on purpose, since the expected figures are those of the stored values."""
    scan = read(path)
    values = np.asarray(scan).astype(np.float64)
    if "range_after_modality_transform" in entry:
        assert [values.min(), values.max()] == pytest.approx(entry["range_after_modality_transform"], rel=1e-6)
    if "rescale_slope" in entry:
        return np.rint((values - entry["rescale_intercept"]) / entry["rescale_slope"])
    if "range_after_modality_transform" in entry:
        header = pydicom.dcmread(path)
        np.testing.assert_array_equal(values, pydicom.pixels.apply_modality_lut(header.pixel_array, header))
        return header.pixel_array
    assert scan.dtype == entry["dtype"]
    if entry.get("photometric") == "MONOCHROME1":
        return 2 ** entry["bits_stored"] - 1 - values
    if entry.get("photometric") == "PALETTE":  # Its palette is grey wherever the specimen is.
        indices = read_painting(path).values
        np.testing.assert_array_equal(values[: -scan.databar_rows], indices[: -scan.databar_rows])
        return indices
    if entry.get("axes") == "CYX":
        return np.moveaxis(values, -1, 0)
    if path.name == "basn4a16.png":
        return np.dstack([values, imagecodecs.imread(path)[..., 1]])
    return values


def expected_spacing(entry):
    if "spacing_zyx_mm" in entry:
        return entry["spacing_zyx_mm"]
    if "pixel_size_m" in entry:
        return [entry["pixel_size_m"] * 1e3] * 2
    if entry.get("pixel_size"):
        return [size / 1e3 for size in (entry["slice_spacing"], entry["pixel_size"], entry["pixel_size"]) if size]
    if positions := entry.get("frame_positions_mm"):
        return [abs(positions[1][2] - positions[0][2]), *entry["pixel_spacing_mm"]]
    return entry.get("pixel_spacing_mm")


def test_every_sample_has_its_values_and_spacing(samples, subtests):
    assert len(samples) == 32
    for path, entry in samples.items():
        with subtests.test(path.name):
            values, slack = stored_values(path, entry), "lossy" in entry
            assert list(values.shape) == entry["shape"]
            assert [values.min(), values.max()] == pytest.approx([entry["min"], entry["max"]], abs=slack)
            assert values.sum() == pytest.approx(entry["sum"], abs=0.05 * values.size * slack)
            spacing = expected_spacing(entry)
            assert read(path).spacing == (spacing and pytest.approx(spacing, rel=1e-9))


def test_series_is_in_position_order(samples):
    folder, entry = next((path, entry) for path, entry in samples.items() if path.is_dir())
    expected = [pydicom.dcmread(folder / name).pixel_array for name in entry["files_by_ascending_position"]]
    np.testing.assert_array_equal(read(folder), expected)


@pytest.mark.parametrize(("name", "rows"), [("FEI-Helios-Ebeam-16bits", 29), ("test_tiff_Zeiss_SEM_512pix", 34)])
def test_data_bars(real_data, name, rows):
    assert read(real_data / f"format-samples/tiff/{name}.tif").databar_rows == rows


def test_ct_volumes_slice_like_the_whole(real_data):
    for path in real_data.glob("ct-c*/*.tif"):
        np.testing.assert_array_equal(read(path).pixels[5:9, 20:, :30], tifffile.imread(path)[5:9, 20:, :30])
