import numpy as np
import pytest
import tifffile

from flawlens.blocks import blocks
from flawlens.errors import ImageError
from flawlens.filters import overview
from flawlens.filters.specimen import find_specimen

Z, Y, X = np.indices((64, 64, 64)) - 31.5
RADIUS = np.hypot(Y, X)
CYLINDER = (RADIUS < 25) & (np.abs(Z) < 28)
CORE = (RADIUS < 20) & (np.abs(Z) < 23)
PORE = np.sqrt((Z - 14) ** 2 + (Y - 9) ** 2 + X**2) < 5
EVERYWHERE = np.ones_like(CYLINDER)


def scanned(density, noise=0.05):
    return density + np.random.default_rng(0).normal(0, noise, density.shape)


def inside(pixels, spacing=None):
    return find_specimen(pixels, spacing).inside((slice(None),) * pixels.ndim)


@pytest.mark.parametrize(
    "density",
    [
        pytest.param(1.0 * CYLINDER, id="outside air"),
        pytest.param(1.0 * ~PORE, id="one pore"),
        pytest.param(1.0 * ((RADIUS < 10) & (np.abs(Z) < 16)), id="small specimen"),
        pytest.param(np.where((Z % 12 < 2) & (X % 12 < 2), 8.0, ~PORE), id="fibres"),
        pytest.param(np.where(np.hypot(Y + 12, X) < 8, 6.0, ~PORE), id="steel bar"),
        pytest.param(np.where(np.hypot(Y + 12, X) < 6, 6.0, CYLINDER), id="steel bar and air"),
        pytest.param(np.where(X > 0, 1.05, 0.95) * ~PORE, id="two minerals"),
        pytest.param(1.0 * CYLINDER[32], id="slice"),
    ],
)
@pytest.mark.parametrize("dtype, air, contrast", [("u1", 20, 24), ("i2", -1000, 3000), ("f4", 0, 1e-4)])
def test_levels(density, dtype, air, contrast):
    levels = find_specimen((air + contrast * scanned(density)).astype(dtype)).levels
    assert levels.air == pytest.approx(air, abs=0.08 * contrast)
    assert levels.material == pytest.approx(air + contrast, abs=0.08 * contrast)
    assert levels.noise == pytest.approx(0.05 * contrast, rel=0.3)
    assert not levels.air_is_guessed


@pytest.mark.parametrize("fill", [-3, 0.8, 5, np.nan])
def test_the_filling_outside_the_reconstruction_circle_is_neither_air_nor_material(fill):
    pixels = np.where(RADIUS < 32, scanned(CYLINDER), fill)
    levels, found = find_specimen(pixels).levels, inside(pixels)
    assert (levels.air, levels.material) == pytest.approx((0, 1), abs=0.05)
    assert found[CORE].all() and not found[~CYLINDER].any()


def test_in_a_circle_full_of_material_small_pores_give_the_air_and_the_corners_do_not():
    pores = np.random.default_rng(1).random(RADIUS.shape) < 0.01
    assert find_specimen(np.where(RADIUS < 32, scanned(1.0 * ~pores), -2)).levels.air == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("cracked", [False, True])
def test_air_that_is_clipped_to_zero_is_still_air(cracked):
    pixels = scanned(CYLINDER) * (CYLINDER & ~(cracked & (Z == 0.5)))
    assert find_specimen(pixels).levels.air == pytest.approx(0, abs=0.05)
    assert inside(pixels)[(RADIUS < 18) & (np.abs(Z) < 21)].all()


def test_without_any_air_all_is_specimen_and_noise_is_no_contrast():
    pixels = scanned(1.0 * EVERYWHERE)
    assert inside(pixels).all()
    levels = find_specimen(pixels).levels
    assert levels.contrast > 0.2 and levels.air_is_guessed


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("width", [1, 6, 12])
@pytest.mark.parametrize(
    "distance", [Z + 0.5, 0.6 * Z + 0.8 * X, np.where(X > 0, Y + 0.5, 99), np.minimum(abs(Y), abs(X))]
)
def test_cracks_and_pores_stay_in_and_outside_air_stays_out(width, distance, noise):
    sound = ~PORE & (np.abs(distance) > width / 2)
    found = inside(scanned(CYLINDER & sound, noise))
    assert found[(RADIUS < 17) & (np.abs(Z) < 18)].all() and not found[~CYLINDER].any()
    assert inside(scanned(sound, noise))[CORE].all()


def test_a_crack_of_half_the_specimens_length_stays_in():
    assert inside(scanned(CYLINDER & (np.abs(Z) > 14)))[CORE].all()


@pytest.mark.parametrize("grey", [0, 0.5])
def test_a_crack_that_fills_half_of_a_cut_out_is_neither_outside_air_nor_material(grey):
    pixels = scanned(np.where(np.abs(0.8 * Z + 0.5 * Y + 0.33 * X) < 17, grey, 1.0) * ~PORE)
    assert inside(pixels).all()
    assert find_specimen(pixels).levels.material == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("thickness", [1, 2])
def test_a_borehole_is_out_and_the_crack_that_meets_it_is_in(thickness):
    borehole = (RADIUS < 5) & (Z > -15)
    part = np.s_[::thickness]
    found = inside(scanned(CYLINDER & ~borehole & (np.abs(X) > 1))[part], (thickness, 1, 1))
    assert not found[borehole[part]].any()
    assert found[(CORE & (RADIUS > 12) & (np.abs(Z) < 20))[part]].all()


def test_a_wide_crack_through_a_thin_scan_is_no_borehole():
    z, y, x = np.indices((21, 125, 70)) - np.reshape([10, 62, 35], (3, 1, 1, 1))
    assert inside(scanned(np.where(np.abs(0.2 * z + 0.93 * y + 0.3 * x) < 9, 0.4, 1))).all()


def test_values_that_are_no_numbers_are_gaps_only_within_the_specimen():
    pixels = np.where(RADIUS < 32, scanned(CYLINDER), np.nan)
    assert not find_specimen(pixels).has_gaps
    pixels[30] = np.nan
    assert find_specimen(pixels).has_gaps


def test_the_air_beside_a_waist_is_out():
    body = np.abs(X) < np.where(np.abs(Z) < 18, 14, 26)
    found = inside(scanned(body & (np.abs(Y) < 20)))
    assert not found[~body].any() and found[(np.abs(X) < 9) & (np.abs(Y) < 15)].all()


def test_blocks_of_a_reduced_overview_equal_the_whole(monkeypatch):
    monkeypatch.setitem(overview.MOST_CELLS, 3, 24**3)
    pixels = scanned(CYLINDER)[:, :62]
    specimen, whole = find_specimen(pixels), inside(pixels)
    assert specimen.steps == (3, 3, 3)
    assert not whole[~CYLINDER[:, :62]].any() and whole[(CORE & (RADIUS < 15) & (abs(Z) < 18))[:, :62]].all()
    for block in blocks(pixels.shape, 23):
        np.testing.assert_array_equal(specimen.inside(block.core), whole[block.core])


@pytest.mark.parametrize("shape", [(1, 2), (3, 3), (1, 1, 5), (2, 30, 30), (1, 40, 40)])
def test_tiny_scans_have_a_contrast(shape):
    assert find_specimen(np.random.default_rng(0).random(shape)).levels.contrast > 0


@pytest.mark.parametrize("value", [7, np.nan])
def test_a_blank_scan_is_refused(value):
    with pytest.raises(ImageError, match="Check the reconstruction"):
        find_specimen(np.full((9, 9, 9), value))


def test_the_shale_core(real_data):
    pixels = tifffile.imread(real_data / "ct-shale-fractured" / "shale_core_bin3.tif")
    levels, found = find_specimen(pixels, (0.5, 0.318, 0.318)).levels, inside(pixels, (0.5, 0.318, 0.318))
    assert (levels.air, levels.material) == pytest.approx((-1000, 2160), abs=100)
    assert found[205:255][pixels[205:255] < levels.halfway].mean() < 1e-3
    assert not found[182:255, 150:][pixels[182:255, 150:] < levels.halfway].any()  # Under the hull, beside the sleeve
    assert found[40:100, 40:130, 40:130].all()
