import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage.measure import label, regionprops

from flawlens.errors import ImageError
from flawlens.measure import regions, thinning
from flawlens.measure.labelling import find_regions
from flawlens.measure.regions import drop_specks, measure_regions

Y, X = np.mgrid[:260, :260] - np.reshape([130.3, 130.2], (2, 1, 1))


def turned(angle):
    """Coordinates along and across a line through the centre."""
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    return X * cos - Y * sin, X * sin + Y * cos


def bar(length, width, angle):
    along, across = turned(angle)
    return (abs(along) < length / 2) & (abs(across) < width / 2)


def star(arms, width, angle):
    directions = (turned(angle + 360 * arm / arms) for arm in range(arms))
    return np.any([(along > 0) & (along < 100) & (abs(across) < width / 2) for along, across in directions], axis=0)


def only(mask, spacing=None):
    (finding,) = measure_regions(mask.astype(np.uint8), spacing=spacing)
    return finding.measures


@st.composite
def masks(draw, axes=2):
    """Two classes in anything from pixel noise to smooth blobs."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = rng.integers(1, 70, 2) if axes == 2 else rng.integers(2, 12, 3)
    field = ndimage.gaussian_filter(rng.normal(size=shape), draw(st.sampled_from([0, 1, 3, 9])))
    return np.digitize(field, np.quantile(field, np.sort(rng.random(2)))).astype(np.uint8)


@pytest.mark.parametrize("width", [1.2, 4, 9, 20])
@pytest.mark.parametrize("angle", [0, 8, 22.5, 40, 67, 90, -30])
def test_bar_at_any_angle(width, angle):
    mask = bar(200, width, angle)
    found = only(mask)
    assert found["length_px"] == pytest.approx(200, abs=1.5 + width / 4)
    assert found["width_mean_px"] == pytest.approx(mask.sum() / 200, rel=0.03)
    assert found["width_max_px"] == pytest.approx(width, abs=1)
    assert found["orientation_deg"] == pytest.approx(angle, abs=0.1)
    assert found["branches"] == 1


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 25, 26])
@pytest.mark.parametrize("upright", [False, True])
def test_even_and_odd_widths_are_exact(width, upright):
    mask = np.pad(np.ones((width, 90)), 3)
    found = only(mask.T if upright else mask)
    assert [found["length_px"], found["width_mean_px"], found["width_max_px"]] == pytest.approx([90, width, width])


@pytest.mark.parametrize("diameter", [6, 21, 180])
def test_disc(diameter):
    found = only(np.hypot(Y, X) < diameter / 2)
    assert found["equivalent_diameter_px"] == pytest.approx(diameter, abs=0.3)
    assert [found["length_px"], found["width_max_px"]] == pytest.approx([diameter, diameter], abs=1.5)
    assert [found["x_centre_px"], found["y_centre_px"]] == pytest.approx([130.2, 130.3], abs=0.2)
    assert found["branches"] == 1


@pytest.mark.parametrize("width", [2, 9, 24])
def test_ring_and_arc_are_measured_along_their_curve(width):
    ring = abs(np.hypot(Y, X) - 100) < width / 2
    for mask, length in [(ring, 200 * np.pi), (ring & (turned(25)[0] > 0), 100 * np.pi)]:
        found = only(mask)
        assert [found["length_px"], found["width_mean_px"]] == pytest.approx([length, width], rel=0.025)
        assert found["width_max_px"] == pytest.approx(width, abs=0.6)
        assert found["branches"] == 1


@pytest.mark.parametrize("arms", [3, 4])
@pytest.mark.parametrize("width", [1.5, 5, 16])
@pytest.mark.parametrize("angle", [0, 17, 45])
def test_y_and_x(arms, width, angle):
    found = only(star(arms, width, angle))
    assert found["branches"] == arms
    assert found["length_px"] == pytest.approx(100 * arms, rel=0.025)


@pytest.mark.parametrize("width", [6, 12, 30])
@pytest.mark.parametrize("angle", [0, 33])
def test_a_rough_outline_adds_no_branches(width, angle):
    along, across = turned(angle)
    roughness = np.random.default_rng(width).uniform(-1.2, 1.2, X.shape)
    mask = (abs(along) < 110) & (abs(across) < width / 2 + roughness)
    found = max(measure_regions(mask, spacing=None), key=lambda finding: finding.measures["area_px"]).measures
    assert found["branches"] == 1
    assert found["length_px"] == pytest.approx(220, rel=0.04)


def test_pinholes_count_against_the_area_only():
    mask = np.pad(np.ones((9, 200)), 2)
    mask[6, 20:190:15] = 0
    found = only(mask)
    assert (found["area_px"], found["length_px"], found["width_max_px"], found["branches"]) == (1788, 200, 9, 1)


def test_a_thin_crack_from_a_large_pore():
    found = only((np.hypot(Y, X + 60) < 50) | ((abs(Y) < 0.5) & (X > -60) & (X < 120)))
    assert found["width_max_px"] == pytest.approx(100, abs=1.5)
    assert found["length_px"] == pytest.approx(230, rel=0.03)


def test_single_pixel_in_millimetres():
    assert only(np.pad([[1]], ((3, 1), (5, 1))), spacing=(0.5, 0.5)) == pytest.approx(
        {
            "area_mm2": 0.25,
            "length_mm": 0.5,
            "width_mean_mm": 0.5,
            "width_max_mm": 0.5,
            "equivalent_diameter_mm": np.sqrt(1 / np.pi),
            "branches": 1,
            "orientation_deg": 0,
            "x_centre_px": 5,
            "y_centre_px": 3,
            "touches_border": 0,
        }
    )


def test_a_band_that_runs_off_the_image():
    found = only(np.pad(np.ones((40, 1000)), ((30, 30), (0, 0))))
    assert [found["length_px"], found["width_mean_px"], found["width_max_px"]] == pytest.approx([1000, 40, 40])
    assert (found["branches"], found["touches_border"]) == (1, 1)


@pytest.mark.parametrize(("rows", "columns"), [(3, 1), (1, 2)])
def test_unequal_spacing(rows, columns):
    spacing = (0.1 * rows, 0.1 * columns)
    found = only(bar(200, 14, 35)[::rows, ::columns], spacing)
    assert [found["area_mm2"], found["length_mm"], found["orientation_deg"]] == pytest.approx([28, 20, 35], rel=0.04)
    assert found["width_max_mm"] == pytest.approx(1.4, abs=0.1)
    ring = only((abs(np.hypot(Y, X) - 100) < 6)[::rows, ::columns], spacing)
    assert ring["length_mm"] == pytest.approx(20 * np.pi, rel=0.02)


def test_score_is_the_mean_probability_of_the_flaws_own_class():
    mask = np.array([[1, 1, 2, 0], [0, 0, 2, 2]], np.uint8)
    probabilities = np.array([[[255, 51, 9, 9], [9, 9, 9, 9]], [[7, 7, 102, 7], [7, 7, 204, 255]]], np.uint8)
    first, second = measure_regions(mask, probabilities, spacing=None)
    assert (first.class_number, first.score, first.start, first.stop) == (1, 0.6, (0, 0), (1, 2))
    assert (second.class_number, second.score, second.start, second.stop) == (2, 561 / 765, (0, 2), (2, 4))


@given(masks())
def test_regions_agree_with_scikit_image(mask):
    findings, expected = measure_regions(mask, spacing=None), regionprops(label(mask))
    assert [(*finding.start, *finding.stop) for finding in findings] == [region.bbox for region in expected]
    for finding, region in zip(findings, expected, strict=True):
        found = finding.measures
        assert [found["area_px"], found["y_centre_px"], found["x_centre_px"]] == pytest.approx(
            [region.area, *region.centroid]
        )
        assert 0 < found["width_mean_px"] <= found["width_max_px"] <= min(region.image.shape) + 1


@settings(max_examples=60)
@given(masks(), st.sampled_from([3, 7, 16, 50]))
def test_blocks_give_the_same_as_the_whole(mask, block_size):
    probabilities = np.random.default_rng(0).integers(0, 256, (2, *mask.shape), dtype=np.uint8)
    whole = measure_regions(mask, probabilities, spacing=(0.3, 0.2))
    assert measure_regions(mask, probabilities, spacing=(0.3, 0.2), block_size=block_size) == whole


def test_each_flaw_is_measured_as_if_alone(monkeypatch):
    mask = (ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(300, 300)), 7) > 0.01).astype(np.uint8)
    together = measure_regions(mask, spacing=(0.3, 0.2))
    monkeypatch.setattr(regions, "BATCH_PIXELS", 1)
    assert len(together) > 10
    assert measure_regions(mask, spacing=(0.3, 0.2)) == together


def test_a_mask_on_disk_is_read_one_block_at_a_time():
    mask, sizes = star(3, 5, 10).astype(np.uint8), []

    class OnDisk:
        shape = mask.shape

        def __getitem__(self, window):
            sizes.append(mask[window].size)
            return mask[window]

    assert measure_regions(OnDisk(), spacing=None, block_size=64) == measure_regions(mask, spacing=None)
    assert (max(sizes), sum(sizes)) == (64 * 64, mask.size)


@given(masks(axes=3), st.sampled_from([3, 20]))
def test_volumes_are_labelled_by_the_same_code(mask, block_size):
    found, labels = find_regions(mask, block_size=block_size), np.zeros(mask.shape, int)
    labels[np.unravel_index(found.runs.positions(), found.padded_shape)] = np.repeat(
        found.region + 1, found.runs.length
    )
    np.testing.assert_array_equal(labels, label(mask))


@given(masks())
def test_specks_are_dropped_by_the_limit_of_their_class(mask):
    min_area, labels = np.array([0, 3, 9]), label(mask)
    expected = np.where(np.bincount(labels.ravel())[labels] < min_area[mask], 0, mask)
    drop_specks(mask, min_area)
    np.testing.assert_array_equal(mask, expected)


def test_a_flaw_too_intricate_to_thin_keeps_its_area_and_spares_the_others(monkeypatch):
    mask = np.zeros((60, 60), np.uint8)
    mask[:50:2, :50] = mask[:50, 0] = mask[55:57, 10:30] = 1
    expected = measure_regions(mask, spacing=None)
    monkeypatch.setattr(regions, "BATCH_PIXELS", 500)
    monkeypatch.setattr(thinning, "MOST_CELLS", 1000)
    comb, bar = measure_regions(mask, spacing=None)
    assert (comb.measures["area_px"], bar) == (expected[0].measures["area_px"], expected[1])
    assert np.isnan([comb.measures[key] for key in ("length_px", "width_mean_px", "width_max_px", "branches")]).all()


def test_an_empty_mask_has_no_findings():
    assert measure_regions(np.zeros((5, 5), np.uint8), np.zeros((1, 5, 5), np.uint8), spacing=None) == []


def test_a_volume_is_refused():
    with pytest.raises(ImageError, match="2D"):
        measure_regions(np.ones((3, 3, 3), np.uint8), spacing=None)


def test_real_cracks_are_as_wide_as_a_distance_transform_says(real_data):
    for path in sorted((real_data / "road-cracks/test/masks").iterdir())[:10]:
        mask = np.array(Image.open(path)) > 0
        widest = max(finding.measures["width_max_px"] for finding in measure_regions(mask, spacing=None))
        assert widest == pytest.approx(2 * ndimage.distance_transform_edt(np.pad(mask, 1)).max() - 0.5, abs=1.5)
