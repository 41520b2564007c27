"""The wall as a picture."""

import math
from collections.abc import Iterable

import numpy as np

from flawlens.cladding.layout import Layout
from flawlens.cladding.places import Place
from flawlens.cladding.wall import Wall
from flawlens.report.pictures import shrink

LONGEST_SIDE = 16_000
WALL_PIXELS = 12_000_000
STOCK_PIXELS = 48_000_000
"""Of all boards together, whose faces are held in memory."""
JOINT, OPENING = (38, 32, 28), (214, 225, 234)


def pixels_per_mm(wall: Wall, board_count: int) -> float:
    longest = max(wall.width, wall.height, *wall.boards.size)
    per_mm2 = min(WALL_PIXELS / (wall.width * wall.height), STOCK_PIXELS / board_count / math.prod(wall.boards.size))
    return min(LONGEST_SIDE / longest, math.sqrt(per_mm2))


def elevation(layout: Layout, scale: float) -> np.ndarray:
    """From the photos, at `scale` pixels to the millimetre."""
    faces = ((place, board.face[::-1, ::-1] if flipped else board.face) for place, board, flipped in layout.fitted)
    return _painted(layout.wall, faces, scale)


def tones(layout: Layout, densities: np.ndarray, scale: float) -> np.ndarray:
    """Each place in one grey: white without knots, and nearly black at the highest density that is wanted."""
    greys = 255 - 215 * (densities / max(layout.assignment.wanted.max(), 1e-9)).clip(0, 1)
    return _painted(layout.wall, zip(layout.places, greys.astype(np.uint8).reshape(-1, 1, 1), strict=True), scale)


def _painted(wall: Wall, faces: Iterable[tuple[Place, np.ndarray]], scale: float) -> np.ndarray:
    def in_pixels(box: np.ndarray) -> list[int]:
        return np.round(box * scale).astype(int).tolist()

    _, _, width, height = in_pixels(wall.box)
    # Rows count upwards, as on the wall, until the end.
    canvas = np.full((max(height, 1), max(width, 1), 3), JOINT, np.uint8)
    for place, face in faces:
        left, bottom, right, top = in_pixels(place.frame)
        if right > left and top > bottom:
            window = canvas[max(bottom, 0) : top, max(left, 0) : right]
            whole = np.atleast_3d(shrink(face[::-1], (top - bottom, right - left)))
            window[:] = whole[max(-bottom, 0) :, max(-left, 0) :][: window.shape[0], : window.shape[1]]
    for left, bottom, right, top in map(in_pixels, wall.holes):
        canvas[bottom:top, left:right] = OPENING
    return canvas[::-1]
