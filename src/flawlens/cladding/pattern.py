"""How knotty each point of a wall should be, from 0 to 1."""

import math
from pathlib import Path

import numpy as np
from scipy import ndimage

from flawlens.cladding.places import zone_counts
from flawlens.cladding.wall import Wall
from flawlens.errors import ImageError, UsageError
from flawlens.formats.masks import read_painting
from flawlens.inference.normalisation import LUMINANCE
from flawlens.report.pictures import shrink, viewable

MOST_SAMPLES = 1000
"""Along a side of the wall."""


def pattern_of(wall: Wall, folder: Path) -> np.ndarray:
    """A picture that covers the wall, with about a pixel to a zone of a board. Paths are relative to `folder`."""
    zones = np.ceil(wall.box[2:] / wall.boards.size * zone_counts(wall))
    columns, rows = zones.clip(2, MOST_SAMPLES).astype(int).tolist()
    if wall.pattern.picture is None:
        angle = math.radians(wall.pattern.gradient or 0)
        x, y = np.meshgrid(np.linspace(0, wall.width, columns), np.linspace(wall.height, 0, rows))
        wish = x * math.cos(angle) + y * math.sin(angle)
    else:
        wish = -shrink(_grey(folder / wall.pattern.picture), (rows, columns))
        if np.ptp(wish) < 1:
            raise UsageError(
                f"{folder / wall.pattern.picture} is one even grey at the scale of the boards. "
                "Give a picture with large light and dark areas."
            )
    return (wish - wish.min()) / np.ptp(wish)


def _grey(path: Path) -> np.ndarray:
    """What is transparent counts as white."""
    try:
        painting = read_painting(path)
    except ImageError as error:
        raise UsageError(f"The pattern's picture cannot be used: {error}") from error
    values = painting.values if painting.palette is None else painting.palette[painting.values]
    if values.shape[2:] not in ((), (3,)):
        raise UsageError(f"{path} is a volume. Give one picture as the pattern.")
    picture = viewable(values).astype(np.float32)
    grey = picture @ LUMINANCE if picture.ndim == 3 else picture
    return grey if painting.opaque is None else np.where(painting.opaque, grey, 255)


def wished_at(pattern: np.ndarray, wall: Wall, boxes: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis((boxes[..., :2] + boxes[..., 2:]) / 2 / wall.box[2:], -1, 0)
    rows, columns = pattern.shape
    return ndimage.map_coordinates(pattern, [(1 - y) * rows - 0.5, x * columns - 0.5], order=1, mode="nearest")
