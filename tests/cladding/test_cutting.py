import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flawlens
from flawlens.cladding.cutting import find_corners, sides, straightened, without_rim


def grain(shape):
    stripes = 170 + 15 * np.sin(np.arange(shape[0]) / 2)[:, None] + np.zeros(shape)
    return (stripes[..., None] * (1, 0.8, 0.55)).astype(np.uint8)


@given(st.integers(-30, 30), st.sampled_from([(10, 20, 20), (250, 250, 250), (30, 90, 200)]), st.integers(150, 250))
def test_finds_a_tilted_board_on_any_background(angle, background, middle):
    corners = np.roll(cv2.boxPoints(((middle, 120), (260, 50), angle)), -1, 0)
    inside = cv2.fillConvexPoly(np.zeros((240, 400), np.uint8), corners.round().astype(int), 1)
    photo = np.where(inside[..., None], grain(inside.shape), background).astype(np.uint8)
    cv2.circle(photo, (middle, 120), 12, (40, 25, 15), -1)
    found = find_corners(photo)
    assert sides(found) == pytest.approx((260, 50), abs=2)
    assert found[0, 0] < middle < found[1, 0] and found[0, 1] < found[3, 1]
    face = straightened(photo, without_rim(found, photo), (130, 25)).astype(int)
    assert np.abs(face[[0, -1]] - background).max(-1).min() > 40


@pytest.mark.parametrize("knot", [(150, 30), (150, 0), (0, 0), None])
def test_a_board_may_fill_its_photo(knot):
    photo = grain((60, 300))
    if knot:
        cv2.circle(photo, knot, 18, (40, 25, 15), -1)
    assert np.abs(find_corners(photo) - [(0, 0), (300, 0), (300, 60), (0, 60)]).max() < 2


@pytest.mark.parametrize(("name", "length"), [("99100003", 1024), ("100000024", 620)])
def test_conveyor_goes_and_shaded_wood_stays(real_data, name, length):
    photo = np.asarray(flawlens.read(real_data / f"wood/train/images/{name}.jpg"))
    assert sides(find_corners(photo)) == pytest.approx((2470, length), rel=0.04)
