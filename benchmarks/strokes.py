"""Brush strokes as a careful person paints them, scripted from a full mask."""

import cv2
import numpy as np

STROKES = 6
LENGTH = 120
RADIUS = 4
NEAR = 8


def scripted_strokes(mask, rng, count=STROKES):
    """`count` strokes of each class, as (class number, points as (x, y), radius).

    A stroke starts at a random pixel of its class, every other one within `NEAR` pixels of the border. It keeps its
    distance from the border for up to `LENGTH` pixels, with a brush that fits there.
    """
    for number in np.unique(mask).tolist():
        depth = cv2.distanceTransform((mask == number).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        inside = depth >= min(2, depth.max())
        for turn in range(count):
            start = rng.choice(np.argwhere(inside & (depth <= NEAR) if turn % 2 and depth.min() == 0 else inside))
            level = depth[tuple(start)]
            lines = cv2.findContours((depth >= level).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
            gaps = [np.abs(line[:, 0] - start[::-1]).sum(1) for line in lines]
            nearest = min(range(len(lines)), key=lambda index: gaps[index].min())
            points = np.roll(lines[nearest][:, 0], -gaps[nearest].argmin(), 0)[:LENGTH]
            yield number, (points + 0.5).tolist(), float(min(RADIUS, level - 0.5))
