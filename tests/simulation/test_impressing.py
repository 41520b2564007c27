from dataclasses import replace

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from flawlens.simulation.background import measured, with_noise_measured
from flawlens.simulation.concrete import Mix, concrete
from flawlens.simulation.cracks import crack
from flawlens.simulation.ct import Settings, cracked
from flawlens.simulation.impressing import impress
from flawlens.simulation.stones import bleeding, packed_stones
from flawlens.simulation.widening import Crack

seeded = np.random.default_rng


def even_material(shape, sigmas, deviation=60.0):
    noise = ndimage.gaussian_filter(seeded(0).standard_normal(shape), sigmas, mode="wrap")
    return 3000 + noise * deviation / noise.std()


def known(pixels):
    return with_noise_measured(pixels, np.ones(pixels.shape, bool), 1000, 3000)


def slab(shape, start, stop):
    mask = np.zeros(shape, bool)
    mask[start:stop] = True
    return Crack(mask.astype(np.float32), mask)


def correlations(values, steps):
    values = values - values.mean()
    return [np.mean(values * np.roll(values, step, range(values.ndim))) / values.var() for step in steps]


@pytest.mark.parametrize("sigmas", [(0, 0, 0), (0.5, 0.9, 0.9)])
@pytest.mark.parametrize(("contrast", "opaque"), [(1, False), (0.4, False), (0.4, True)])
def test_noise_is_the_same_in_the_crack_on_its_edge_and_beside_it(sigmas, contrast, opaque):
    sound = even_material((40, 140, 140), sigmas).astype(np.uint16)
    pixels, _ = impress(seeded(1), known(sound), slab(sound.shape, 10, 30), contrast=contrast, opaque=opaque)
    assert pixels[14:26].mean() == pytest.approx(3000 - 2000 * contrast, abs=5)
    assert pixels.std((1, 2)) == pytest.approx(60, rel=0.07)
    in_plane = [(0, 1), (1, 0), (0, 2), (1, 1)]
    for edge in (9, 10):
        assert correlations(pixels[edge], in_plane) == pytest.approx(correlations(sound[0], in_plane), abs=0.07)
    steps = [(1, 0, 0), (0, 1, 0), (0, 0, 2), (0, 1, 1), (1, 1, 1)]
    assert correlations(pixels[14:26], steps) == pytest.approx(correlations(sound[14:26], steps), abs=0.07)


def test_noise_goes_from_that_of_the_material_to_that_of_the_pores():
    sound = even_material((64, 64, 64), 0.6, deviation=160)
    sound[20:44, 20:44, 20:44] = even_material((24, 24, 24), 0.6) - 2000
    background, made = known(sound), slab(sound.shape, 0, 18)
    for contrast, deviation in ((0.1, 150), (0.5, 110), (1, 60)):
        for opaque in (False, True):
            pixels, _ = impress(seeded(0), background, made, contrast=contrast, opaque=opaque)
            assert pixels[:14].std() == pytest.approx(deviation, rel=0.07)
    assert known(sound.clip(1000)).noise_in_air == pytest.approx(160, rel=0.07), "clipped air says nothing"


def test_edges_have_partial_volume_and_voxels_beyond_the_rim_are_unchanged():
    sound = even_material((100, 40, 150), 0.7).astype(np.float32)
    made = crack(seeded(2), sound.shape, 5, branches=1)
    background = replace(known(sound), noise=0, noise_in_air=0)
    pixels, mask = impress(seeded(2), background, made)
    np.testing.assert_array_equal(mask, made.mask)
    far = ~ndimage.maximum_filter(made.opening > 0, 7)
    np.testing.assert_array_equal(pixels[far], sound[far])
    void = ndimage.gaussian_filter(made.opening, background.blur, mode="mirror", truncate=3)
    np.testing.assert_allclose(pixels, sound * (1 - void) + 1000 * void, atol=1)


def test_fading_and_filling_take_contrast_away():
    background = replace(known(even_material((300, 900), 0, deviation=1)), blur=0.1)
    made = slab((300, 900), 20, 280)
    faded, filled = (
        (3000 - impress(seeded(0), background, made, **trait)[0][made.mask]) / 2000
        for trait in ({"fading": 0.6}, {"filling": 0.3})
    )
    assert (faded.min(), faded.max()) == pytest.approx((0.4, 1), abs=0.02)
    assert (filled < 0.5).mean() == pytest.approx(0.3, abs=0.05)


def test_cracks_stay_in_the_specimen_and_reach_its_surface():
    disc = np.hypot(*(np.indices((200, 200)) - 100)) < 80
    sound = np.rint(even_material((200, 200), 0.6) - 2000 * ~disc).astype(np.int16)
    pixels, mask = impress(seeded(0), measured(sound), slab(sound.shape, 95, 105))
    assert pixels.dtype == np.int16
    np.testing.assert_array_equal(mask[95:105], disc[95:105])
    outside = ~ndimage.binary_dilation(disc, iterations=4)
    np.testing.assert_array_equal(pixels[outside], sound[outside])
    assert pixels[98:102].mean() == pytest.approx(1000, abs=70)


@pytest.mark.parametrize("shape", [(48, 64, 56), (150, 130)])
def test_concrete_has_its_levels_and_its_noise(shape):
    for seed in range(6):
        made = concrete(seeded(seed), shape, Mix(border=1, fibres=0.5, grain=(8, 30), noise=0.05))
        assert made.pixels.dtype == np.float32 and made.pixels.shape == made.inside.shape == shape
        assert np.median(made.pixels[made.inside]) == pytest.approx(1.05, abs=0.3)
        assert np.percentile(made.pixels[~made.inside], 25) == pytest.approx(0, abs=0.15)
        louder = concrete(seeded(seed), shape, Mix(border=1, fibres=0.5, grain=(8, 30), noise=0.55))
        assert (louder.pixels - made.pixels).std() == pytest.approx(0.5, rel=0.1)


def test_pores_and_grains_are_round_in_millimetres():
    grey = concrete(seeded(1), (60, 90, 90), Mix(border=0, fibres=0, grain=30, noise=0.001, blur=0.1), (2, 1, 1)).pixels
    along_z, along_x = np.mean((grey[1:] - grey[:-1]) ** 2), np.mean((grey[..., 2:] - grey[..., :-2]) ** 2)
    assert along_z == pytest.approx(along_x, rel=0.15)


def test_one_number_fixes_the_width_and_the_contrast():
    fixed = Settings(width=5, contrast=0.5, branches=1)
    assert (fixed.variation, fixed.roughening, fixed.tips, fixed.fading, fixed.filling) == (
        (0, 0),
        (0, 0),
        0,
        (0, 0),
        (0, 0),
    )
    assert fixed.branches == (1, 1) and Settings(width=[5, 5]).variation == Settings().variation


def test_a_crack_in_real_cement_is_as_dark_and_as_noisy_as_its_pores(real_data):
    sound = tifffile.imread(real_data / "ct-cement-porous" / "cement_128x128x128.tif")
    pixels, mask = cracked(seeded(0), measured(sound), Settings(width=20, contrast=1))
    inner = ndimage.binary_erosion(mask, iterations=4)
    pores = ndimage.binary_erosion(ndimage.gaussian_filter(sound, 1) < 50, iterations=3)
    assert pixels[inner].mean() == pytest.approx(sound[pores].mean(), abs=6)
    for axis in range(3):
        steps = [np.diff(each.astype(float), axis=axis, append=0) for each in (pixels, sound)]
        assert steps[0][inner & (np.abs(steps[0]) < 15)].std() == pytest.approx(
            steps[1][pores & (np.abs(steps[1]) < 15)].std(), rel=0.15
        )


@pytest.mark.parametrize("shape", [(128, 128), (40, 64, 64)])
def test_packed_stones_are_parted_by_mortar(shape):
    depth, _ = packed_stones(np.random.default_rng(1), shape, np.ones(len(shape)), 24)
    assert 0.15 < (depth > 0).mean() < 0.85
    assert ndimage.label(depth > 0)[1] > 8


def test_packed_concrete_keeps_its_material_near_one():
    mix = Mix(packed=1, border=0, grain=(30, 30))
    scans = (concrete(np.random.default_rng(seed), (32, 64, 64), mix).pixels for seed in range(4))
    assert [np.median(scan[scan > 0.6]) for scan in scans] == pytest.approx([1] * 4, abs=0.12)


def test_bleeding_lies_on_one_side_of_a_stone():
    y, x = np.indices((161, 161)) - 80
    stone = np.hypot(y, x) < 30
    porous = bleeding(np.random.default_rng(0), stone) * ~stone
    assert porous.max() > 0.9
    assert not (porous > 0.01)[porous[::-1, ::-1] > 0.01].any()
