"""Where boards go on a wall, and what is left of each after cutting it to the wall's ends and openings."""

import math
from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from flawlens.cladding.wall import Wall, shared_area
from flawlens.errors import UsageError

MOST_PLACES = 5000
MOST_PLACES_WITH_OPENINGS = 20 * MOST_PLACES
LONGEST_BOND = 20
"""Courses, after which the joints repeat."""
MOST_ZONES = 16
ZONES_ACROSS = 2


@dataclass(frozen=True, eq=False)
class Place:
    """`frame` is the box of the uncut board, and `outlines` are the corners of what stays of it.

    Each of its `pieces` is a set of boxes that tile it. `cut_outs` are the parts of openings within its bounds.
    """

    course: int
    frame: np.ndarray
    outlines: list[np.ndarray]
    pieces: list[np.ndarray]
    bounds: np.ndarray
    cut_outs: np.ndarray

    @property
    def cut(self) -> str:
        if len(self.cut_outs):
            return "notched"
        return "none" if (self.bounds == self.frame).all() else "straight"


def lay_out(wall: Wall, source: str) -> list[Place]:
    """In the order of fitting: course by course, from the lower left corner."""
    boards = wall.boards
    along = 0 if boards.direction == "horizontal" else 1
    pitch, course_pitch = boards.length + boards.gap, boards.width + boards.gap
    per_course, courses = math.ceil(wall.box[2 + along] / pitch) + 1, math.ceil(wall.box[3 - along] / course_pitch)
    _require_few(per_course * courses, MOST_PLACES_WITH_OPENINGS, source)
    course, step = np.indices((courses, per_course)).reshape(2, -1)
    # 0.33 means a third. Taken as it is, it would start every third course with a sliver.
    shift, period = Fraction(boards.stagger).limit_denominator(LONGEST_BOND).as_integer_ratio()
    corners = np.column_stack([(step - course * shift % period / period) * pitch, course * course_pitch])
    corners = corners[:, ::-1] if along else corners
    frames = np.hstack([corners, corners + boards.size]).round(3)
    (shown,) = np.nonzero(clad_area(wall, frames) > 1e-4)
    _require_few(len(shown), MOST_PLACES, source)
    if not len(shown):
        raise UsageError(f"{source} leaves no room for a board. Check the sizes of its openings.")
    holes = wall.holes
    return [_place(int(course[index]) + 1, frames[index], wall.box, holes) for index in shown]


def _require_few(count: int, most: int, source: str) -> None:
    if count > most:
        raise UsageError(f"{source} takes more than {MOST_PLACES:,} boards. Check its units, or divide the wall.")


def clad_area(wall: Wall, boxes: np.ndarray) -> np.ndarray:
    """Of each box, within the wall and outside its openings."""
    return shared_area(boxes, wall.box) - sum(shared_area(boxes, hole) for hole in wall.holes)


def _place(course: int, frame: np.ndarray, wall: np.ndarray, holes: np.ndarray) -> Place:
    (box,) = _within(frame[None], wall)
    holes = _within(holes, box)
    xs, ys = (np.unique([*box[axis::2], *holes[:, axis::2].ravel()]) for axis in (0, 1))
    tiles = _tiles(xs, ys)
    kept = np.all([shared_area(tiles, box) > 0, *(shared_area(tiles, hole) == 0 for hole in holes)], 0)
    # With two pixels a tile, each pixel of a contour lies at one corner of its tile.
    contours, _ = cv2.findContours(
        kept.repeat(2, 0).repeat(2, 1).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    outlines = []
    for contour in contours:
        corners = (contour[:, 0] + 1) // 2
        corners = corners[(corners != np.roll(corners, 1, 0)).any(1)]
        outlines.append(np.column_stack([xs[corners[:, 0]], ys[corners[:, 1]]]))
    count, numbers = cv2.connectedComponents(kept.view(np.uint8), connectivity=4)
    pieces = [tiles[numbers == number] for number in range(1, count)]
    bounds = np.concatenate([tiles[kept, :2].min(0), tiles[kept, 2:].max(0)])
    return Place(course, frame, outlines, pieces, bounds, _within(holes, bounds))


def _within(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return boxes[shared_area(boxes, box) > 0].clip(np.tile(box[:2], 2), np.tile(box[2:], 2))


def _tiles(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """The boxes between rising grid lines, by row and column."""
    return np.stack([*np.meshgrid(xs[:-1], ys[:-1]), *np.meshgrid(xs[1:], ys[1:])], -1)


def zone_counts(wall: Wall) -> tuple[int, int]:
    """Along x and y: into how many zones a board is divided, in each of which its knots are set against the pattern."""
    boards = wall.boards
    along = int(np.clip(round(ZONES_ACROSS * boards.length / boards.width), 2, MOST_ZONES))
    return (along, ZONES_ACROSS) if boards.direction == "horizontal" else (ZONES_ACROSS, along)


def zones_of(wall: Wall, places: list[Place]) -> np.ndarray:
    """Boxes by place and zone. Zones are in the order of a picture's pixels, from the top left."""
    lines = (np.linspace(0, size, count + 1) for size, count in zip(wall.boards.size, zone_counts(wall), strict=True))
    corners = np.array([place.frame[:2] for place in places])
    return np.tile(corners, 2)[:, None] + _tiles(*lines)[::-1].reshape(-1, 4)
