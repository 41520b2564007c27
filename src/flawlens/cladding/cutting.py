"""Cut a board free of the background of its photo."""

import math

import cv2
import numpy as np

from flawlens.report.pictures import scaled, shrink

SEARCHED_PIXELS = 100_000
SAMPLED_SIDE = 80
LEAST_CONTRAST = 40
"""Grey levels between a background and a board. Less is taken for the grain of a board that fills its photo."""
LIKE_BACKGROUND = 0.3
"""Share of that contrast within which a pixel is background. It is below a half, since edges lie in shadow."""
LEAST_FILLED = 0.85
LEAST_SPAN = 0.25
RIM = 1.5


def find_corners(photo: np.ndarray) -> np.ndarray:
    """The (x, y) corners of the board, clockwise from the top left. Without a background they are the photo's."""
    small = np.atleast_3d(shrink(photo, scaled(photo.shape, _search_scale(photo))))
    size = np.array(small.shape[1::-1])
    board = _board_pixels(small)
    corners = None if board is None else _quadrilateral(board)
    if corners is None:
        return _unit_square() * photo.shape[1::-1]
    return (corners + 0.5) / size * photo.shape[1::-1]


def without_rim(corners: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """Moved in by the little that may be mixed with the background."""
    edges = (np.roll(corners, turn, 0) - corners for turn in (-1, 1))
    return corners + sum(edge / np.hypot(*edge.T)[:, None] for edge in edges) * RIM / _search_scale(photo)


def _search_scale(photo: np.ndarray) -> float:
    return min(1, math.sqrt(SEARCHED_PIXELS / math.prod(photo.shape[:2])))


def _unit_square() -> np.ndarray:
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)


def _board_pixels(small: np.ndarray) -> np.ndarray | None:
    """Of the photo's two main colours, the background is the one that keeps more to the border."""
    sample = small[:: 1 + len(small) // SAMPLED_SIDE, :: 1 + small.shape[1] // SAMPLED_SIDE].astype(np.float32)
    _, axes = cv2.PCACompute(sample.reshape(-1, small.shape[2]), np.empty(0), maxComponents=1)
    tones = cv2.normalize(sample @ axes[0], np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    upper = cv2.threshold(tones, 0, 1, cv2.THRESH_OTSU)[1].view(bool)
    border = np.ones_like(upper)
    border[1:-1, 1:-1] = False
    outer = upper if upper[border].mean() > upper.mean() else ~upper
    if outer.all() or not (outer & border).any():
        return None
    background = np.median(sample[outer & border], 0)
    contrast = np.median(np.abs(sample[~outer] - background).mean(1))
    if contrast < LEAST_CONTRAST:
        return None
    differences = cv2.absdiff(small, tuple(np.resize(background, 4).tolist()))  # type: ignore[call-overload]
    return cv2.transform(differences, np.full((1, len(background)), 1 / len(background))) > LIKE_BACKGROUND * contrast


def _quadrilateral(board: np.ndarray) -> np.ndarray | None:
    """None for what is too small or too round for a board, such as a knot."""
    solid = cv2.morphologyEx(board.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    pieces, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(piece) for piece in pieces])
    if not areas.any():
        return None
    # A split may divide a board, while sawdust beside it is small.
    large = np.flatnonzero(areas > areas.max() / 10)
    hull = cv2.convexHull(np.vstack([pieces[index] for index in large.tolist()])).astype(np.float32)
    if len(hull) < 4:
        return None
    corners = cv2.approxPolyN(hull, 4)[0]
    span = np.ptp(corners, axis=0) / board.shape[::-1]
    if areas[large].sum() < LEAST_FILLED * cv2.contourArea(corners) or span.max() < LEAST_SPAN:
        return None
    corners = corners if cv2.contourArea(corners, oriented=True) > 0 else corners[::-1]
    edges = np.roll(corners, -1, 0) - corners
    return np.roll(corners, -np.argmax(edges[:, 0] / np.hypot(*edges.T)), 0)


def sides(corners: np.ndarray) -> np.ndarray:
    """The mean lengths of the top and bottom edges, and of the left and right ones."""
    return np.hypot(*(np.roll(corners, -1, 0) - corners).T).reshape(2, 2).mean(0)


def straightened(values: np.ndarray, corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """What lies between the corners as an upright picture of `size` (columns, rows), averaged where that is smaller."""
    zoom = min(1.0, 1.5 * float((size / sides(corners)).max()))
    small = shrink(values, scaled(values.shape, zoom))
    corners = corners * small.shape[1::-1] / values.shape[1::-1]
    whole = np.maximum(sides(corners).round(), 1).astype(int)
    matrix = cv2.getPerspectiveTransform(*(np.float32(each - 0.5) for each in (corners, _unit_square() * whole)))  # type: ignore[call-overload]
    return shrink(cv2.warpPerspective(small, matrix, whole.tolist(), borderMode=cv2.BORDER_REPLICATE), size[::-1])
