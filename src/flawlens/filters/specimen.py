"""Find the specimen in a CT scan: its grey levels, and where a crack can be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from flawlens.blocks import Window, window_shape
from flawlens.filters.levels import GreyLevels, find_levels
from flawlens.filters.morphology import grown, hull, pieces, shrunk
from flawlens.filters.overview import read_overview
from flawlens.filters.shading import Shading, find_shading
from flawlens.scan import Pixels

RIM_VOXELS = 2
# Shares of the material and of the scan: smaller pieces are debris, and less air is a pore cut by the scan's edge.
LEAST_PIECE, LEAST_OUTSIDE = 0.005, 0.02
LEAST_WALLED = 0.3
DENT_CELLS = 2


@dataclass(frozen=True, eq=False)
class Specimen:
    """`mask` has one cell per `steps` voxels of a scan of the given `shape`.

    `has_gaps` when the survey met values within the specimen that are not numbers.
    """

    levels: GreyLevels
    mask: np.ndarray
    steps: tuple[int, ...]
    shape: tuple[int, ...]
    has_gaps: bool
    shading: Shading

    def inside(self, window: Window) -> np.ndarray:
        """For each voxel of `window`: False on outside air, the rim and boreholes, True on pores and cracks."""
        cells = [
            np.minimum(np.arange(*part.indices(length)) // step, count - 1)
            for part, length, step, count in zip(window, self.shape, self.steps, self.mask.shape, strict=True)
        ]
        inside = self.mask
        for axis, along in enumerate(cells):
            inside = inside.take(along, axis)
        return inside


def find_specimen(pixels: Pixels, spacing: Sequence[float] | None = None) -> Specimen:
    """Surveys a grey slice or volume, of which only a bounded sample is held in memory."""
    overview = read_overview(pixels, spacing)
    levels = find_levels(pixels, overview)
    solid = (overview.smooth > levels.halfway) & overview.measured
    labels, large = pieces(solid, LEAST_PIECE * solid.sum())
    body = np.isin(labels, large) if len(large) else np.ones_like(solid)
    outside = _outside(body) | shrunk(~overview.measured, 2)
    cavities = ~outside & ~solid & overview.measured
    excluded = outside | _bays(cavities, outside, np.where(body, labels, 0))
    if solid.ndim == 3:
        excluded |= _boreholes(cavities, outside, overview.cell_size)
    rim = math.ceil(RIM_VOXELS / max(overview.steps) + 0.5)
    excluded |= _dents(cavities, outside, rim + DENT_CELLS)
    has_gaps = bool(overview.missing.any() and (overview.missing & shrunk(hull(body), 2)).any())
    mask, shape = ~grown(excluded, rim), tuple(pixels.shape)
    return Specimen(levels, mask, overview.steps, shape, has_gaps, find_shading(overview, mask, levels, shape))


def _outside(body: np.ndarray) -> np.ndarray:
    """What lies beyond the hull and along the material. Where a wide crack leaves the scan, it lies along the crack."""
    beyond = ~hull(body)
    if beyond.mean() < LEAST_OUTSIDE:
        return np.zeros_like(body)
    labels, _ = pieces(beyond, 0)
    surface = beyond & grown(~beyond)
    along_material = np.bincount(labels[surface], grown(body, 2)[surface], labels.max() + 1)
    is_air = along_material > LEAST_WALLED * np.bincount(labels[surface], minlength=labels.max() + 1)
    return is_air[labels]


def _bays(cavities: np.ndarray, outside: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Hollows in the surface, such as a waist: their mouth is wide for their walls, and they part no two pieces."""
    bays = np.zeros_like(cavities)
    if not outside.any():
        return bays
    labels, large = pieces(grown(shrunk(cavities)) & cavities, 30)
    boxes = ndimage.find_objects(labels)
    for label in np.intersect1d(large, labels[grown(outside)]):
        box = _widened(boxes[label - 1], 1)
        hollow = labels[box] == label
        skin = grown(hollow) & ~hollow
        walls = np.bincount(bodies[box][skin])[1:]
        if (skin & outside[box]).sum() > 0.5 * walls.sum() and walls.max(initial=0) >= 0.9 * walls.sum():
            bays[box] |= hollow
    return bays


def _dents(cavities: np.ndarray, outside: np.ndarray, depth: int) -> np.ndarray:
    """Air between the hull and an uneven surface: unlike the mouth of a crack, it leads no deeper."""
    near = grown(outside, depth)
    return cavities & grown(outside, depth - 1) & ~grown(cavities & ~near, depth + 1)


def _boreholes(cavities: np.ndarray, outside: np.ndarray, cell_size: np.ndarray) -> np.ndarray:
    """Straight round tubes that reach the surface. Eroding ever deeper frees them from the cracks that meet them."""
    holes = np.zeros_like(cavities)
    exits = np.pad(outside[1:-1, 1:-1, 1:-1], 1, constant_values=True) if min(outside.shape) > 2 else ~holes
    for depth in (1, 2, 3, 5, 8, 12):
        cores = shrunk(cavities & ~holes, depth)
        if not cores.any():
            break
        labels, large = pieces(cores, 30 * depth**2)
        boxes = ndimage.find_objects(labels)
        for label in large:
            box = _widened(boxes[label - 1], depth + 2)
            core = labels[box] == label
            is_strip = _is_cut_strip(boxes[label - 1], cavities.shape, cell_size)
            if not is_strip and _is_tube(core, depth, cell_size / cell_size.mean()):
                tube = grown(core, depth)
                # Where two cracks cross, erosion also leaves a rod, but one without a wall.
                is_walled = cavities[box][grown(tube) & ~tube].mean() < 0.35
                if is_walled and (grown(tube, 2) & exits[box]).any():
                    holes[box] |= tube
    return holes


def _is_cut_strip(box: Window, shape: tuple[int, ...], cell_size: np.ndarray) -> bool:
    """Of a wide crack, a thin scan shows a rod, which lies along two opposite faces."""
    cells = np.array(window_shape(box))
    lengths = cells * cell_size
    return bool(((cells == shape) & (lengths < lengths.max() / 2)).any())


def _is_tube(core: np.ndarray, depth: int, cell_size: np.ndarray) -> bool:
    points = np.argwhere(core) * cell_size
    narrow, wide, long = np.sqrt(np.linalg.eigvalsh(np.cov(points.T)).clip(0))
    radius, length = narrow + wide, math.sqrt(12) * long
    is_filled = len(points) * cell_size.prod() > 0.7 * math.pi * radius**2 * length
    is_thick = radius > max(0.6 * depth, 1.5)
    return bool(wide < 1.5 * narrow and is_filled and is_thick and length > 5 * (radius + depth))


def _widened(box: Window, margin: int) -> Window:
    return tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in box)
