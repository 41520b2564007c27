"""Shapes to pixels. A pixel belongs to a polygon when its centre does, as in COCO."""

from collections.abc import Iterable

import cv2
import numpy as np

from flawlens.formats.labels.annotation import Shape

LINE_WIDTH = 3


def paint(shapes: Iterable[tuple[Shape, int]], grid: tuple[int, ...], *, line_width: int = LINE_WIDTH) -> np.ndarray:
    """Paint each shape with its number, later ones over earlier ones."""
    canvas = np.zeros(grid, np.uint8)
    for shape, number in shapes:
        low, high = bounds(shape, line_width)
        start, stop = np.floor(low).astype(int).clip(0), np.minimum(np.ceil(high).astype(int), grid[::-1])
        if (stop > start).all():
            window = canvas[start[1] : stop[1], start[0] : stop[0]]
            window[_cover(shape, start, window.shape, line_width)] = number
    return canvas


def bounds(shape: Shape, line_width: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest (x, y) that the shape covers."""
    margin = line_width / 2 if shape.kind in ("line", "points") else 0
    return shape.points.min(axis=0) - margin, shape.points.max(axis=0) + margin


def area(shape: Shape) -> float:
    if shape.bitmap:
        return int(np.count_nonzero(shape.bitmap()))
    return cv2.contourArea(shape.points.astype(np.float32)) if shape.kind in ("box", "polygon") else 0


def _cover(shape: Shape, origin: np.ndarray, grid: tuple[int, ...], line_width: int) -> np.ndarray:
    points = shape.points - origin
    if shape.bitmap:
        left, top = -points[0].astype(int)
        return shape.bitmap()[top : top + grid[0], left : left + grid[1]]
    if shape.kind in ("line", "points"):
        spine = np.ones(grid, np.uint8)
        corners = np.floor(points).astype(np.int32)
        cv2.polylines(spine, [corners] if shape.kind == "line" else list(np.stack([corners] * 2, axis=1)), False, 0)
        return cv2.distanceTransform(spine, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) < line_width / 2
    if len(points) < 3:
        return np.zeros(grid, bool)
    from pycocotools import mask as coco_mask

    return coco_mask.decode(coco_mask.frPyObjects([points.ravel().tolist()], *grid))[..., 0] > 0
