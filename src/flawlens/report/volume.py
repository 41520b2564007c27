"""What the results say about a volume: its part of the report, and the distribution of apertures."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flawlens.findings import Inspection
from flawlens.formats.tables import write_table
from flawlens.measure.apertures import STEPS, voxel_size
from flawlens.measure.volumes import VolumeMeasures
from flawlens.report import charts
from flawlens.report.pictures import css_colour
from flawlens.report.records import Record
from flawlens.report.volume_pictures import colour_scale, point_cloud, projection, slices
from flawlens.scan import Pixels

MAIN_FLAWS = 3
MOST_BARS = 50


def inspection_view(pixels: Pixels, inspection: Inspection, classes: Sequence[str]) -> Record:
    """Of a porous volume the pores are shown, and of any other its flaws."""
    assert inspection.mask is not None and inspection.volume
    if inspection.pores:
        from flawlens.report.pores import pores_view  # SciPy and more kernels, which cracks need not wait for.

        return {"pores": pores_view(pixels, inspection.mask, 0, inspection.pores, inspection.drift)}
    return volume_view(pixels, inspection.mask, inspection.volume, classes)


def volume_view(pixels: Pixels, mask: Pixels, measured: VolumeMeasures, classes: Sequence[str]) -> Record:
    """The plain data that `volume_section` of volume.html shows; under 2 MB for any scan."""
    scale, main = colour_scale([measured]), measured.findings.largest(MAIN_FLAWS)
    if not main:
        return {"flaws": []}
    flaws = [
        {
            "number": index + 1,
            "class": classes[finding.class_number],
            "colour": css_colour(finding.class_number),
            "measures": {name: value if math.isfinite(value) else None for name, value in finding.measures.items()},
            "slices": slices(pixels, mask, measured, finding),
        }
        for index, finding in ((index, measured.findings[index]) for index in main)
    ]
    return {
        "flaws": flaws,
        "scale": scale,
        "projections": [projection(measured, axis, scale["top"]) for axis in range(3)],
        "cloud": point_cloud(measured, scale["top"]),
        "histogram": _histogram(measured, classes),
    }


def volume_thumbnail(measured: VolumeMeasures) -> str:
    """Data URI of the flaws as seen along z."""
    return projection(measured, 0, colour_scale([measured])["top"])["picture"]


def write_distribution(path: Path, measured: VolumeMeasures, classes: Sequence[str]) -> None:
    """A row per class and aperture, in bins of one voxel."""
    unit, rows = voxel_size(measured.spacing)[2], []
    for number, distribution in measured.apertures.items():
        middles, areas, volumes = distribution.binned(STEPS)
        shares = 100 * areas / areas.sum()
        table = np.column_stack([middles, areas, volumes, shares, shares.cumsum()]).tolist()
        rows += [[classes[number], *(float(f"{value:.7g}") for value in row)] for row in table]
    columns = ["class", f"aperture_{unit}", f"area_{unit}2", f"volume_{unit}3", "area_percent", "cumulative_percent"]
    write_table(path, columns, rows)


def _histogram(measured: VolumeMeasures, classes: Sequence[str]) -> str:
    if not measured.apertures:
        return ""
    _, finest, unit = voxel_size(measured.spacing)
    widest = max(each.percentile(99.9) for each in measured.apertures.values()) / finest
    voxels = math.ceil(widest / MOST_BARS)
    bars = round(widest / voxels) + 1
    areas = {classes[number]: each.binned(STEPS * voxels)[1] for number, each in measured.apertures.items()}
    total = sum(area.sum() for area in areas.values())
    return str(
        charts.binned(
            (np.arange(bars + 1) + 0.5) * voxels * finest,
            {name: 100 * np.pad(area, (0, bars))[:bars] / total for name, area in areas.items()},
            x_label=f"aperture ({unit})",
            y_label="share of the area (%)",
            colours={classes[number]: css_colour(number) for number in measured.apertures},
        )
    )
