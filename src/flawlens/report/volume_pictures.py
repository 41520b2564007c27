"""Pictures of a measured volume, made from its coarse preview and a few slices, whatever the size of the scan."""

import base64
from collections.abc import Iterable

import cv2
import numpy as np

from flawlens.findings import Finding
from flawlens.measure.apertures import STEPS, voxel_size
from flawlens.measure.summaries import preview_cell
from flawlens.measure.volumes import VolumeMeasures, point_on
from flawlens.report.pictures import data_uri, scaled, shrink_marks, stencil, thumbnail
from flawlens.report.records import Record
from flawlens.scan import Pixels
from flawlens.units import Spacing

PALETTE = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(256, 3)[:, ::-1].copy()
PALETTE[:2] = (243, 245, 248), (150, 155, 162)
"""Entry 0 is the background, 1 a flaw without an aperture, and the rest runs from narrow to wide."""
SLICE_WINDOW = np.array([256, 1024, 1024])
"""The most that a slice shows. Fewer layers, since a slice across them reads from every page of a file."""
PICTURE_SIDE = 480
MOST_POINTS, POINT_GRID = 120_000, 256


def colour_scale(volumes: Iterable[VolumeMeasures]) -> Record:
    """What the colours mean. The scale ends at the 99th percentile, so that one pore does not take it up."""
    volumes = list(volumes)
    _, finest, unit = voxel_size(volumes[0].spacing)
    top = max((each.percentile(99) for volume in volumes for each in volume.apertures.values()), default=finest)
    stops = ", ".join(f"rgb{tuple(colour)}" for colour in PALETTE[2::23].tolist())
    return {"top": top, "unit": unit, "gradient": f"linear-gradient(to right, {stops})"}


def _shades(cells: np.ndarray, measured: VolumeMeasures, top: float) -> np.ndarray:
    apertures = np.arange(-1, 2**16 - 1) * voxel_size(measured.spacing)[1] / STEPS
    table = (2 + 253 * (apertures / top).clip(0, 1)).astype(np.uint8)
    table[:2] = 0, 1
    return table[cells]


def _sides(voxels: np.ndarray, axis: int, spacing: Spacing | None) -> Record:
    pitch, finest, _ = voxel_size(spacing)
    height, width = np.delete(voxels * pitch * finest, axis).tolist()
    down, right = (name for name in "zyx" if name != "zyx"[axis])
    return {"axis": "zyx"[axis], "down": down, "right": right, "height": height, "width": width}


def projection(measured: VolumeMeasures, axis: int, top: float) -> Record:
    """The widest aperture on each line along `axis`."""
    picture = PALETTE[_shades(measured.preview.max(axis=axis), measured, top)]
    zoom = max(1, PICTURE_SIDE // max(picture.shape[:2]))
    picture = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
    return {"picture": data_uri(picture, quality=85)} | _sides(np.array(measured.grid), axis, measured.spacing)


def slices(pixels: Pixels, mask: Pixels, measured: VolumeMeasures, finding: Finding) -> list[Record]:
    """One slice per axis through the middle of a flaw, with the `marks` of its class to lay over it."""
    point, grid = point_on(finding, measured), np.array(measured.grid)
    size = np.minimum(np.maximum(2 * np.subtract(finding.stop, finding.start), 128), np.minimum(SLICE_WINDOW, grid))
    return slices_through(pixels, mask, finding.class_number, point, size, measured.spacing)


def slices_through(
    pixels: Pixels, mask: Pixels, marked: int, point: np.ndarray, size: np.ndarray, spacing: Spacing | None
) -> list[Record]:
    """Within a box of `size` around the point."""
    start = np.clip(point - size // 2, 0, mask.shape - size)
    views = []
    for axis, at in enumerate(point.tolist()):
        window = [slice(low, low + length) for low, length in zip(start.tolist(), size.tolist(), strict=True)]
        window[axis] = slice(at, at + 1)
        grey, marks = (np.asarray(array[tuple(window)]).squeeze(axis) for array in (pixels, mask))
        marks = shrink_marks(marks == marked, scaled(marks.shape, PICTURE_SIDE / max(marks.shape)))
        pictures = {"picture": thumbnail(grey, longest=PICTURE_SIDE), "marks": stencil(marks > 0), "at": at}
        views.append(pictures | _sides(size, axis, spacing))
    return views


def point_cloud(measured: VolumeMeasures, top: float) -> Record:
    """The outer cells of the flaws as bytes x, y, z and shade, on cells as fine as `MOST_POINTS` allows."""
    cell = preview_cell(measured.grid)[0] * voxel_size(measured.spacing)[0]
    shades = _shades(measured.preview, measured, top)
    side = max(cell.min(), (cell * shades.shape).max() / POINT_GRID)
    while True:
        merged = np.maximum(np.rint(side / cell), np.ceil(np.divide(shades.shape, POINT_GRID))).astype(int)
        coarse = shades
        for axis, step in enumerate(merged):
            coarse = np.maximum.reduceat(coarse, np.arange(0, coarse.shape[axis], step), axis) if step > 1 else coarse
        filled = np.pad(coarse > 0, 1)
        buried = np.logical_and.reduce([np.roll(filled, way, axis) for axis in range(3) for way in (-1, 1)])
        outer = (filled & ~buried)[1:-1, 1:-1, 1:-1]
        if np.count_nonzero(outer) <= MOST_POINTS:
            break
        side *= 1.4
    points = np.column_stack([np.argwhere(outer)[:, ::-1], coarse[outer]]).astype(np.uint8)
    return {
        "points": base64.b64encode(points.tobytes()).decode(),
        "palette": base64.b64encode(PALETTE.tobytes()).decode(),
        "cell": (cell * merged)[::-1].tolist(),
        "box": np.multiply(measured.grid, voxel_size(measured.spacing)[0])[::-1].tolist(),
    }
