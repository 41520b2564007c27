import cv2
import numpy as np
import pytest

from flawlens.simulation.radiograph import CLASSES, Settings, _unsharpness, add_flaws

MANY = {"flaws_per_megapixel": 300, "smallest": 12, "faintest": 5, "clearest": 6}


def step_wedge(noise=60, blur=1.0, dtype=np.uint16):
    """Thick metal, thin metal and the open beam."""
    levels = cv2.GaussianBlur(np.repeat(np.float32([10_000, 20_000, 40_000]), 150) * np.ones((400, 1)), (0, 0), blur)
    return (levels + np.random.default_rng(0).normal(0, noise, levels.shape)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("voids", ["bright", "dark"])
def test_voids_let_more_through_inclusions_less_and_the_open_beam_stays_clear(voids, dtype):
    before = step_wedge(dtype=dtype) if voids == "bright" else 50_000 - step_wedge(dtype=dtype)
    after, mask = add_flaws(np.random.default_rng(1), before, Settings(voids=voids, **MANY))
    assert after.dtype == before.dtype
    change = (after.astype(float) - before) * (1 if voids == "bright" else -1)
    assert [np.sign(change[mask == number].mean()) for number in range(1, len(CLASSES))] == [1, 1, 1, -1]
    assert not mask[:, 305:].any()
    assert not change[cv2.dilate(mask, np.ones((41, 41), np.uint8)) == 0].any()


def test_a_flaw_is_as_noisy_as_its_surroundings():
    after, mask = add_flaws(np.random.default_rng(1), step_wedge(), Settings(**MANY))
    grain = cv2.filter2D(after.astype(np.float32), -1, np.outer([1, -2, 1], [1, -2, 1]) / 6)
    assert grain[mask > 0].std() == pytest.approx(grain[mask == 0].std(), rel=0.1)


@pytest.mark.parametrize("blur", [0.8, 1.7])
def test_the_blur_is_read_from_the_edges(blur):
    assert _unsharpness(step_wedge(blur=blur).astype(np.float32)) == pytest.approx(blur, abs=0.25)


def test_nothing_is_put_into_a_blank_image():
    blank = np.full((100, 100), 255, np.uint8)
    after, mask = add_flaws(np.random.default_rng(0), blank, Settings(**MANY))
    assert not mask.any()
    assert np.array_equal(after, blank)
