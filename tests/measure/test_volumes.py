import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import euler_number
from slabs import normal_of, slab

from flawlens.blocks import blocks
from flawlens.measure.apertures import aperture_block
from flawlens.measure.volumes import erase_specks, measure_volume, merge_summaries, summarise_block

TILTS = [(0, 0), (8, 20), (25, 70), (50, 38), (72, 200)]
CUBE = np.ones((3, 3, 3))


def blobs(seed, grid, *, smoothness=1.0, share=0.2):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=grid), smoothness)
    mask = (field > np.quantile(field, 1 - share)) + 2 * (field < np.quantile(field, share / 2))
    return mask.astype(np.uint8), rng.integers(0, 256, (2, *grid), dtype=np.uint8)


def only(mask, spacing=None):
    (finding,) = measure_volume(mask, spacing=spacing).findings
    return finding.measures


def assert_same(first, second):
    np.testing.assert_equal(first.findings.columns, second.findings.columns)
    np.testing.assert_equal(first.preview, second.preview)
    np.testing.assert_equal(*({n: d.voxels for n, d in each.apertures.items()} for each in (first, second)))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    grid=st.tuples(*[st.integers(1, 18)] * 3),
    size=st.tuples(*[st.integers(4, 12)] * 3),
    smoothness=st.sampled_from([0, 1, 3]),
    share=st.sampled_from([0.05, 0.5]),
    spacing=st.sampled_from([None, (0.5, 0.1, 0.13)]),
)
def test_blocks_give_exactly_what_the_whole_gives(seed, grid, size, smoothness, share, spacing):
    mask, maps = blobs(seed, grid, smoothness=smoothness, share=share)
    options = {"spacing": spacing, "min_voxels": (0, 4, 1)}
    assert_same(measure_volume(mask, maps, block_size=size, **options), measure_volume(mask, maps, **options))


def test_a_crack_wider_than_the_blocks_is_the_same_too():
    mask = slab((90, 50, 50), 44, normal_of(20, 30))
    mask[ndimage.binary_dilation(mask) & (np.random.default_rng(0).random(mask.shape) < 0.2)] = 1
    assert_same(measure_volume(mask, spacing=None, block_size=26), measure_volume(mask, spacing=None))


@pytest.mark.parametrize("smoothness", [0, 1.5])
def test_flaws_agree_with_plain_labelling(smoothness):
    mask, maps = blobs(1, (14, 15, 16), smoothness=smoothness, share=0.15)
    expected = []
    for number in (1, 2):
        labels, _ = ndimage.label(mask == number, CUBE)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            own = labels == label
            shape = [own.sum(), euler_number(own, 3), *ndimage.center_of_mass(own)]
            expected.append((own.argmax(), number, box, [maps[number - 1][own].mean() / 255, *shape]))
    findings = measure_volume(mask, maps, spacing=None, block_size=6).findings
    for finding, (_, number, box, values) in zip(findings, sorted(expected), strict=True):
        assert (finding.class_number, tuple(map(slice, finding.start, finding.stop))) == (number, box)
        names = "volume_px3", "euler_number", "z_centre_px", "y_centre_px", "x_centre_px"
        assert [finding.score, *map(finding.measures.get, names)] == pytest.approx(values, abs=1e-3)


def test_specks_leave_findings_and_mask_alike_from_stored_summaries_in_any_order():
    mask, _ = blobs(2, (20, 20, 20), smoothness=0.7, share=0.08)
    expected, options = mask.copy(), {"spacing": None, "min_voxels": (0, 12, 3)}
    for number, least in ((1, 12), (2, 3)):
        labels, _ = ndimage.label(mask == number, CUBE)
        expected[(labels > 0) & (np.bincount(labels.ravel())[labels] < least)] = 0
    cores, summaries = [block.core for block in blocks(mask.shape, 7)][::-1], []
    for core in cores:
        np.savez(file := io.BytesIO(), **summarise_block(mask, None, core, **options))
        summaries.append(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    measured = merge_summaries(summaries, grid=mask.shape, **options)
    for core, summary in zip(cores, summaries, strict=True):
        erase_specks(mask[core], summary, measured.speck_ports)
    assert len(measured.speck_ports) and np.array_equal(mask, expected)
    assert measured.findings.voxels.sum() == np.count_nonzero(expected)
    assert np.array_equal(measured.preview > 0, expected > 0)


@pytest.mark.parametrize(("dip", "azimuth"), TILTS)
@pytest.mark.parametrize("width", [3, 8, 24])
def test_aperture_and_orientation_of_a_slab(width, dip, azimuth):
    mask = slab((56, 56, 56), width, normal_of(dip, azimuth))
    found = only(mask)
    assert [found["aperture_mean_px"], found["aperture_median_px"]] == pytest.approx([width] * 2, abs=0.5)
    assert found["aperture_max_px"] < width + 1.5
    assert [found["dip_deg"], found["azimuth_deg"]] == pytest.approx([dip, azimuth], abs=0.5)


@pytest.mark.parametrize("slices", [3, 10, 24])
@pytest.mark.parametrize("axis", [0, 2])
def test_a_few_slices_of_a_winding_crack_give_its_dip(slices, axis):
    z, y, x = np.ogrid[:slices, :120, :90]
    mask = (abs(x - 35 - z * np.tan(np.radians(30)) - 10 * np.cos((y - 59.5) * np.pi / 30)) < 2.5).view(np.uint8)
    assert only(mask.swapaxes(0, axis))["dip_deg"] == pytest.approx(30 if axis else 60, abs=3)


def test_a_winding_crack_that_lies_along_a_few_slices_is_level():
    z, y, x = np.ogrid[:16, :60, :240]
    mask = abs(z - 7.5 - 7 * np.cos((x - 119.5) * np.pi / 30) * np.cos((y - 29.5) * np.pi / 30)) < 1.5
    found = only(mask.view(np.uint8))
    assert found["spans_z"] and found["dip_deg"] < 1


def test_one_slice_gives_no_dip():
    assert np.isnan(only(slab((1, 40, 40), 3, normal_of(60, 30)) | slab((1, 40, 40), 3, normal_of(60, 120)))["dip_deg"])


def test_a_long_thin_block_takes_no_more_memory_than_its_voxels_call_for():
    mask = slab((2000, 12, 12), 3, normal_of(90, 0))
    only(mask[:20])
    tracemalloc.start()
    found = measure_volume(mask, spacing=None, block_size=2000).findings[0].measures
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["aperture_mean_px"] == pytest.approx(3, abs=0.5) and peak < 60 * mask.size + 2**24


def test_aperture_of_a_slab_200_wide():
    found = only(slab((260, 12, 90), 200, normal_of(17, 0)))
    assert found["aperture_mean_px"] == pytest.approx(200, abs=0.5)


@pytest.mark.parametrize(("dip", "azimuth"), TILTS)
@pytest.mark.parametrize("width", [1, 5])
def test_surface_of_a_disc_does_not_depend_on_its_tilt(width, dip, azimuth):
    small, found = (only(slab((84, 84, 84), width, normal_of(dip, azimuth), radius=r)) for r in (20, 40))
    # The rim is rounded off; its share goes with the radius, and so drops out here.
    assert found["surface_area_px2"] - 2 * small["surface_area_px2"] == pytest.approx(2 * np.pi * 800, rel=0.025)
    assert found["aperture_median_px"] == pytest.approx(width, abs=0.5)
    assert (found["touches_border"], found["euler_number"]) == (0, 1)


@pytest.mark.parametrize(("dip", "azimuth"), TILTS[1:])
def test_unequal_voxels_give_the_same_lengths(dip, azimuth):
    spacing = (0.25, 0.1, 0.08)
    found = only(slab((32, 80, 100), 0.8, normal_of(dip, azimuth), spacing=spacing, radius=3.5, shift=0), spacing)
    assert found["aperture_mean_mm"] == pytest.approx(0.8, abs=0.1)
    assert found["volume_mm3"] == pytest.approx(np.pi * 3.5**2 * 0.8, rel=0.02)
    assert found["surface_area_mm2"] == pytest.approx(2 * np.pi * 3.5 * 4.3, rel=0.07)
    assert [found["dip_deg"], found["azimuth_deg"]] == pytest.approx([dip, azimuth], abs=1.5)


def test_surface_of_a_pore():
    pore = ((np.indices((30, 30, 30)) - 14.3) ** 2).sum(axis=0) < 12**2
    assert only(pore.view(np.uint8))["surface_area_px2"] == pytest.approx(4 * np.pi * 12**2, rel=0.04)


def test_bumps_on_a_wide_crack_are_no_narrow_cracks():
    mask = slab((60, 50, 50), 20, normal_of(0, 0))
    mask[ndimage.binary_dilation(mask) & (np.random.default_rng(0).random(mask.shape) < 0.25)] = 1
    assert only(mask)["aperture_mean_px"] == pytest.approx(20.5, abs=0.3)


def test_connectivity_and_extent():
    mask = np.zeros((9, 20, 30), np.uint8)
    mask[3:6, 4:] = 1
    mask[:, 10, 10] = 0
    found = only(mask, (2, 1, 0.5))
    assert [found[f"spans_{axis}"] for axis in "xyz"] == [1, 0, 0]
    assert [found[f"touches_y_{end}"] for end in ("min", "max")] == [0, 1]
    assert [found[f"{axis}_extent_mm"] for axis in "xyz"] == [15, 16, 6]
    assert [found["length_mm"], found["breadth_mm"], found["euler_number"]] == pytest.approx([16, 15, 0], abs=0.05)


def test_what_has_no_aperture_or_orientation_is_left_empty():
    found = only(np.ones((5, 5, 5), np.uint8))
    assert np.isnan([found["aperture_mean_px"], found["dip_deg"]]).all()
    assert found["aperture_measured_percent"] == found["surface_area_px2"] == 0


def test_map_and_distribution_show_two_widths():
    mask = np.zeros((30, 20, 20), np.uint8)
    mask[3:6], mask[12:21] = 1, 1
    widths = np.zeros(mask.shape)
    for block in blocks(mask.shape, 16):
        widths[block.core] = aperture_block(mask, block.core, spacing=(0.5,) * 3)
    assert [np.unique(widths[z]).tolist() for z in (0, 4, 20)] == [[0], [1.5], [4.5]]
    measured = measure_volume(mask, spacing=(0.5,) * 3)
    middles, areas, _ = measured.apertures[1].binned(16)
    assert dict(zip(middles[areas > 0], areas[areas > 0], strict=True)) == pytest.approx({1.5: 100, 4.5: 100})
    totals = measured.totals(["background", "crack"])
    assert [totals[name] for name in ("findings_crack", "volume_percent", "aperture_mean_mm")] == [2, 40, 3]


def test_a_summary_does_not_grow_with_the_voxels_of_a_crack():
    def size(side):
        summary = summarise_block(slab((20, 3 * side, 3 * side), 6, (1, 0, 0)), None, core(side), spacing=None)
        return sum(array.nbytes for name, array in summary.items() if name != "cells")

    def core(side):
        return slice(0, 20), slice(side, 2 * side), slice(side, 2 * side)

    assert size(10) == size(60) < 1000


def test_an_empty_volume():
    measured = measure_volume(np.zeros((4, 5, 6), np.uint8), spacing=None, min_voxels=(0, 5))
    assert list(measured.findings) == [] and measured.totals(["background", "crack"])["volume_px3"] == 0
