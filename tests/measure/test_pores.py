import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import euler_number

from flawlens.measure import pore_sums
from flawlens.measure.pore_sizes import pore_diameters, squared_distances
from flawlens.measure.pores import measure_pores

SPACINGS = pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 1), (1, 1.5, 1)])
PITCHES = st.tuples(*[st.sampled_from([1, 1.5, 3])] * 3).map(lambda sides: np.divide(sides, min(sides)))


def places(spacing, size=60):
    """Coordinates from near the middle of a cube."""
    return np.meshgrid(*[np.arange(0, size, side) - size / 2 + 0.3 for side in spacing], indexing="ij")


def totals(pores, spacing=None):
    return measure_pores(pores, spacing=spacing).totals


def blobs(seed, shape=(9, 12, 11)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1)
    return field > np.quantile(field, 0.1 + seed % 7 / 10)


@SPACINGS
def test_a_ball(spacing):
    z, y, x = places(spacing)
    found = totals(z**2 + y**2 + x**2 < 15**2, spacing)
    assert found["porosity_percent"] == pytest.approx(100 * 4 / 3 * math.pi * 15**3 / 60**3, rel=0.01)
    assert found["specific_surface_per_mm"] == pytest.approx(4 * math.pi * 15**2 / 60**3, rel=0.02)
    assert found["pore_chord_mean_mm"] == pytest.approx(20, rel=0.02)
    assert found["pore_diameter_median_mm"] == pytest.approx(30, abs=max(spacing))
    assert (found["euler_number"], found["closed_porosity_percent"]) == (1, found["porosity_percent"])
    assert found["connected_porosity_z_percent"] == 0 and math.isnan(found["tortuosity_z"])


def test_a_ring_and_a_shell_have_their_euler_numbers():
    z, y, x = places((1, 1, 1), 30)
    assert totals((np.hypot(y, x) - 9) ** 2 + z**2 < 9)["euler_number"] == 0
    assert totals(abs(np.sqrt(z**2 + y**2 + x**2) - 9) < 2)["euler_number"] == 2


@SPACINGS
@pytest.mark.parametrize("axis", range(3))
def test_a_straight_channel_leads_along_its_axis_only(spacing, axis):
    channel = np.hypot(*np.delete(places(spacing, 30), axis, 0)) < 8
    channel[2:4, 2:4, 2:4] = True
    found, along = totals(channel, spacing), "zyx"[axis]
    assert found[f"tortuosity_{along}"] == pytest.approx(1, abs=1e-5)
    assert found["closed_porosity_percent"] == pytest.approx(800 / channel.size)
    for each in "zyx":
        through = (found["porosity_percent"] - found["closed_porosity_percent"]) * (each == along)
        assert found[f"connected_porosity_{each}_percent"] == pytest.approx(through)


@SPACINGS
@pytest.mark.parametrize("degrees", [15, 30, 45])
def test_a_slanting_slot_has_the_length_of_its_shortest_lines(spacing, degrees):
    z, x = np.meshgrid(np.arange(0, 61, spacing[0]), np.arange(90), indexing="ij")
    slot = abs(x - 12 - z * math.tan(math.radians(degrees))) < 6
    sideways = np.flatnonzero(slot[-1]) - np.flatnonzero(slot[0])[-1]
    expected = np.hypot(60, sideways.clip(0)).mean() / 60
    assert totals(slot[:, None].repeat(3, 1), spacing)["tortuosity_z"] == pytest.approx(expected, rel=0.04)


def test_a_way_that_turns_back_is_followed():
    maze = np.zeros((21, 3, 9), bool)
    maze[:16, 1, 1] = maze[15, 1, 1:5] = maze[5:16, 1, 4] = maze[5, 1, 4:8] = maze[5:, 1, 7] = True
    assert totals(maze)["tortuosity_z"] == pytest.approx((46 - 4 * (2 - math.sqrt(2))) / 20)


def test_sizes_are_weighted_by_volume():
    z, y, x = places((1, 1, 1))
    pores = (z**2 + y**2 + (x - 12) ** 2 < 14**2) | (z**2 + y**2 + (x + 18) ** 2 < 7**2)
    assert np.mean(measure_pores(pores, spacing=None).diameters < 20) == pytest.approx(1 / 9, abs=0.02)


@settings(max_examples=15)
@given(st.integers(0, 1000), PITCHES)
def test_diameters_are_those_of_the_largest_covering_ball(seed, pitch):
    pores = blobs(seed)
    room = ndimage.distance_transform_edt(pores, pitch) ** 2
    assert squared_distances(pores, pitch) == pytest.approx(room)
    voxels = np.argwhere(pores) * pitch
    covering = ((voxels[:, None] - voxels) ** 2).sum(2) < room[pores] - 1e-4
    assert pore_diameters(pores, pitch) == pytest.approx(2 * np.sqrt((covering * room[pores]).max(1)))


@settings(max_examples=10)
@given(st.integers(0, 1000), PITCHES)
def test_blocks_change_nothing(seed, pitch):
    pores = blobs(seed)
    surface = pore_sums.surface_density(pores, pitch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pore_sums, "BLOCK_VOXELS", 200)
        counts = pore_sums.count_pores(pores)
        assert pore_sums.surface_density(pores, pitch) == surface
    assert counts.euler_number == euler_number(pores, connectivity=1)
    assert counts.by_slice.tolist() == pores.sum((1, 2)).tolist()


def test_the_euler_density_ignores_the_faces():
    z, y, _ = np.indices((20,) * 3) % 10
    rods = totals((z < 4) & (y < 4))
    assert rods["euler_number"] == 4 and rods["euler_density_per_px3"] == pytest.approx(0)


def test_a_section_gives_what_stereology_allows():
    y, x = np.meshgrid(np.arange(0, 60, 0.5) - 29.9, np.arange(60) - 29.8, indexing="ij")
    found = totals((np.hypot(y, x) < 20)[None], (0.5, 1))
    assert found["specific_surface_per_mm"] == pytest.approx(4 / math.pi * 2 * math.pi * 20 / 3600, rel=0.02)
    assert found["section_pore_diameter_median_mm"] == pytest.approx(40, abs=1)
    assert found["section_euler_number"] == 1 and not any("tortuosity" in key or "connected" in key for key in found)


@pytest.mark.parametrize("is_open", [False, True])
def test_one_phase_has_no_surface_and_no_sizes(is_open):
    found = totals(np.full((5, 6, 7), is_open))
    assert (found["porosity_percent"], found["specific_surface_per_px"]) == (100 * is_open, 0)
    assert math.isnan(found["pore_diameter_mean_px"])


def test_without_the_memory_only_the_sums_are_measured():
    whole, part = (measure_pores(blobs(3), spacing=None, memory=memory) for memory in (1e6, 1e3))
    kept = {key: value for key, value in part.totals.items() if not math.isnan(value)}
    assert not part.is_whole and len(kept) == 5 and kept.items() <= whole.totals.items()
