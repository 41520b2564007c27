"""Measure each connected flaw of a mask."""

from collections.abc import Sequence

import numpy as np

from flawlens.errors import ImageError
from flawlens.findings import Finding
from flawlens.measure.labelling import Regions, find_regions, regions_by_strip
from flawlens.measure.moments import degrees, direction, moments, pitch_and_unit, projected
from flawlens.measure.runs import Runs, batches, group_starts
from flawlens.measure.silhouettes import Silhouettes
from flawlens.measure.skeleton import measure_skeletons
from flawlens.scan import Pixels
from flawlens.units import Spacing

BLOCK_SIZE = 1024
BATCH_PIXELS = 100_000
"""Flaws are measured in batches of about this area, which bounds the working memory."""


def measure_regions(
    mask: Pixels, probabilities: Pixels | None = None, *, spacing: Spacing | None, block_size: int = BLOCK_SIZE
) -> list[Finding]:
    """One finding per 8-connected region of one class, in reading order. The result does not depend on `block_size`.

    `mask` (y, x) holds class numbers; `probabilities` (class - 1, y, x) are scaled to 0..255, and without them every
    score is 1.
    """
    if len(mask.shape) != 2:
        raise ImageError(f"Flaws are measured in 2D masks, not in shape {mask.shape}. Give the slices one by one.")
    findings: list[Finding] = []
    first_pixels = []
    for regions in regions_by_strip(mask, probabilities, block_size=block_size):
        findings += _findings(regions, mask.shape, spacing)
        first_pixels.append(regions.runs.start[np.unique(regions.region, return_index=True)[1]])
    return [findings[index] for index in np.argsort(np.concatenate(first_pixels)).tolist()]


def _findings(regions: Regions, grid: tuple[int, ...], spacing: Spacing | None) -> list[Finding]:
    order = np.argsort(regions.region, kind="stable")
    runs, first = regions.runs[order], group_starts(regions.region[order])
    pixels = np.add.reduceat(runs.length, first)
    class_numbers, start, stop = regions.bounds()
    scores = (np.add.reduceat(regions.evidence[order], first) / (255 * pixels)).tolist()
    touches_border = ((start == 0) | (stop == grid)).any(axis=1).astype(int)

    measures: list[dict[str, float]] = []
    run_counts = np.diff(first, append=len(runs))
    for batch in batches(pixels, BATCH_PIXELS):
        flaw = np.repeat(np.arange(batch.stop - batch.start), run_counts[batch])
        columns = _measure(runs[first[batch.start] : first[batch.start] + len(flaw)], flaw, spacing)
        columns["touches_border"] = touches_border[batch]
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        measures += (dict(zip(columns, row, strict=True)) for row in rows)
    corners = (map(tuple, corner.tolist()) for corner in (start, stop))
    return list(map(Finding, class_numbers.tolist(), scores, *corners, measures))


def drop_specks(mask: np.ndarray, min_area: Sequence[int]) -> None:
    """Turn regions of class c with fewer than `min_area[c]` pixels into background, in place, in 2D or 3D."""
    if max(min_area) > 1:
        regions = find_regions(mask)
        area = np.bincount(regions.region, regions.runs.length)[regions.region]
        specks = regions.runs[area < np.asarray(min_area)[regions.class_number]]
        mask[np.unravel_index(specks.positions(), regions.padded_shape)] = 0


def _measure(runs: Runs, flaw: np.ndarray, spacing: Spacing | None) -> dict[str, np.ndarray]:
    pitch, unit = pitch_and_unit(spacing)
    shape = moments(runs, flaw, pitch)
    area = shape.pixels * pitch.prod()
    length, branches, widest = measure_skeletons(Silhouettes.stack(runs, flaw, pitch))
    # A compact flaw thins to little more than a point, which says nothing of its length.
    length = np.maximum(length, _extent(runs, flaw, direction(shape.angle) * pitch))
    return {
        "area_mm2" if spacing else "area_px": area,
        f"length_{unit}": length,
        f"width_mean_{unit}": area / length,
        f"width_max_{unit}": np.maximum(widest, area / length),
        f"equivalent_diameter_{unit}": np.sqrt(4 * area / np.pi),
        "branches": branches,
        "orientation_deg": degrees(shape.angle),
        "x_centre_px": shape.centre[:, 1],
        "y_centre_px": shape.centre[:, 0],
    }


def _extent(runs: Runs, flaw: np.ndarray, along: np.ndarray) -> np.ndarray:
    low, high = projected(runs, along[flaw])
    first = group_starts(flaw)
    return np.maximum.reduceat(high, first) - np.minimum.reduceat(low, first) + np.hypot(*along.T)
