"""Quick operations on the small masks of an overview."""

import cv2
import numpy as np
from scipy import ndimage


def grown(mask: np.ndarray, steps: int = 1) -> np.ndarray:
    """Dilated by roughly a ball: steps to face neighbours alternate with steps to all neighbours."""
    for step in range(steps):
        before, mask = mask, mask.copy()
        for axis in range(mask.ndim):
            source, target = np.moveaxis(mask.copy() if step % 3 == 1 else before, axis, 0), np.moveaxis(mask, axis, 0)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
    return mask


def shrunk(mask: np.ndarray, steps: int = 1) -> np.ndarray:
    """Eroded as `grown` dilates. The border of the array erodes nothing."""
    return ~grown(~mask, steps)


def pieces(mask: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """A label for each connected piece, and the labels of those with at least `least` cells."""
    labels = ndimage.label(mask)[0]
    return labels, np.flatnonzero(np.bincount(labels[mask]) >= max(least, 1))


def hull(mask: np.ndarray) -> np.ndarray:
    """Nearly the convex hull: each slice is replaced by its hull, along one axis after another."""
    filled = np.atleast_3d(mask).astype(np.uint8)
    for axis in range(3) if mask.ndim == 3 else [2]:
        for plane in np.moveaxis(filled, axis, 0):
            drawn = np.ascontiguousarray(plane)
            if outlines := cv2.findContours(drawn, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                plane[:] = cv2.fillConvexPoly(drawn, cv2.convexHull(np.concatenate(outlines)), (1,))
    return filled.reshape(mask.shape).view(bool)
