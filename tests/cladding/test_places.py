import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawlens.cladding.places import clad_area, lay_out, zones_of
from flawlens.cladding.wall import Wall


def wall_of(width, height, openings=(), **boards):
    openings = [
        {key: f"{at} mm" for key, at in zip(("x", "y", "width", "height"), each, strict=True)} for each in openings
    ]
    sizes = {"width": f"{width} mm", "height": f"{height} mm"}
    return Wall(
        **sizes, opening=openings, pattern={"gradient": "up"}, boards={"length": "50 mm", "width": "20 mm"} | boards
    )


@given(
    st.lists(st.integers(0, 120), min_size=4, max_size=4, unique=True).map(sorted),
    st.lists(st.integers(0, 90), min_size=3, max_size=3, unique=True).map(sorted),
    st.sampled_from(["horizontal", "vertical"]),
    st.sampled_from([0, 0.2, 0.499]),
)
def test_boards_cover_all_but_the_openings_once(xs, ys, direction, stagger):
    openings = [(xs[0], ys[0], xs[1] - xs[0], ys[2] - ys[0]), (xs[2], ys[1], xs[3] - xs[2], ys[2] - ys[1])]
    wall = wall_of(120, 90, openings, direction=direction, stagger=stagger)
    places, covered = lay_out(wall, "wall"), np.zeros((90, 120), int)
    for left, bottom, right, top in np.vstack(
        [wall.holes, *(piece for place in places for piece in place.pieces)]
    ).astype(int):
        covered[bottom:top, left:right] += 1
    assert (covered == 1).all()
    for place, zones in zip(places, clad_area(wall, zones_of(wall, places)), strict=True):
        outlined = sum(cv2.contourArea(outline.astype(np.float32), oriented=True) for outline in place.outlines)
        area = sum((piece[:, 2:] - piece[:, :2]).prod(1).sum() for piece in place.pieces)
        assert (abs(outlined), zones.sum()) == pytest.approx((area, area))


def test_an_opening_may_divide_a_board():
    (place,) = lay_out(wall_of(50, 20, [(10, 0, 30, 20)]), "wall")
    assert [piece.tolist() for piece in place.pieces] == [[[0, 0, 10, 20]], [[40, 0, 50, 20]]]


def test_gaps_stagger_and_cuts():
    places = lay_out(wall_of(110, 50, [(70, 0, 10, 5)], gap="10 mm", stagger=0.5), "wall")
    assert [(place.course, place.bounds.tolist(), place.cut) for place in places] == [
        (1, [0, 0, 50, 20], "none"),
        (1, [60, 0, 110, 20], "notched"),
        (2, [0, 30, 20, 50], "straight"),
        (2, [30, 30, 80, 50], "none"),
        (2, [90, 30, 110, 50], "straight"),
    ]
