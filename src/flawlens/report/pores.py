"""What the results say about a pore space and an aligned stack: their part of a page, and their tables."""

import math
from pathlib import Path

import numpy as np

from flawlens.formats.tables import write_table
from flawlens.measure.drift import Drift
from flawlens.measure.pores import PoreMeasures
from flawlens.report import charts
from flawlens.report.records import Record
from flawlens.report.rows import tidy
from flawlens.report.volume_pictures import SLICE_WINDOW, slices_through
from flawlens.scan import Pixels
from flawlens.units import format_spacing, to_millimetres

MOST_BARS = 40


def pores_view(pixels: Pixels, mask: Pixels, pore: int, pores: PoreMeasures, drift: Drift | None = None) -> Record:
    """The plain data that pore_space.html shows. `pixels` and `mask` are volumes, and `pore` a value of the mask."""
    stored, finest = _unit(pores)
    unit = format_spacing(pores.spacing).split()[-1] if pores.spacing else stored
    size, grid = to_millimetres(1, unit) or 1, np.array(pores.grid)
    totals = {}
    for key, value in tidy(pores.totals).items():
        name, has_unit, power = key.partition(f"_per_{stored}")
        scale = size ** int(power or 1) if has_unit else 1 / size if key.endswith(stored) else 1
        totals[name.removeprefix("section_").removesuffix(f"_{stored}")] = value and value * scale
    spacing = pores.spacing and tuple(side / size for side in (finest, *pores.spacing)[-3:])
    slices = slices_through(pixels, mask, pore, grid // 2, np.minimum(SLICE_WINDOW, grid), spacing)
    figures = {}
    if len(pores.diameters):
        width = finest * math.ceil(pores.diameters[-1] / finest / MOST_BARS)
        edges, shares = _distribution(pores, width)
        figures["Diameter of the largest ball in the pores that covers a point."] = charts.binned(
            edges / size, {"": shares}, x_label=f"pore diameter ({unit})", y_label="share of the pores (%)", colours={}
        )
    if not pores.is_section:
        figures["A trend or a spike may be a fault of the imaging."] = charts.line(
            {"": (np.arange(grid[0]), pores.profile)}, x_label="z (slice)", y_label="porosity (%)"
        )
    if drift:
        moved = {axis: (np.arange(grid[0]), shifts) for axis, shifts in zip("yx", drift.shifts.T, strict=True)}
        figures[f"Drift that was taken out. {steady_motion(drift)}"] = charts.line(
            moved, x_label="z (slice)", y_label="shift (px)"
        )
    return {
        "unit": unit,
        "totals": totals,
        "is_section": pores.is_section,
        "slices": slices[:1] if pores.is_section else slices,
        "figures": {caption: str(chart) for caption, chart in figures.items()},
    }


def steady_motion(drift: Drift) -> str:
    y, x = drift.steady.round(2) + 0
    return f"A steady motion of {x:.2f} px along x and {y:.2f} along y per section is left in."


def write_pores(root: Path, stem: str, pores: PoreMeasures) -> None:
    """The distribution of sizes in bins of one voxel, and for a volume the porosity slice by slice."""
    unit, finest = _unit(pores)
    tables = {}
    if len(pores.diameters):
        edges, shares = _distribution(pores, finest)
        columns = f"pore_diameter_{unit}", "pores_percent", "cumulative_percent"
        tables["pore_sizes"] = dict(zip(columns, (edges[1:] - finest / 2, shares, shares.cumsum()), strict=True))
    if not pores.is_section:
        tables["porosity"] = {"z": np.arange(len(pores.profile)), "porosity_percent": pores.profile}
    for folder, table in tables.items():
        _write_columns(root / folder / f"{stem}.csv", table)


def write_shifts(path: Path, drift: Drift) -> None:
    table = {"z": np.arange(len(drift.shifts)), "x_shift_px": drift.shifts[:, 1], "y_shift_px": drift.shifts[:, 0]}
    table |= {"x_min": drift.corners[:, 1], "y_min": drift.corners[:, 0], "match": drift.matches.round(3)}
    _write_columns(path, table)


def _write_columns(path: Path, table: dict[str, np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    write_table(path, list(table), (tidy(dict(zip(table, row, strict=True))) for row in rows))


def _unit(pores: PoreMeasures) -> tuple[str, float]:
    """And the finest side of a voxel in it."""
    return ("mm", min(pores.spacing)) if pores.spacing else ("px", 1)


def _distribution(pores: PoreMeasures, width: float) -> tuple[np.ndarray, np.ndarray]:
    """The edges of bins around 1, 2, ... times `width`, and the percentage in each. The first takes all below it."""
    counts = np.bincount(np.maximum(np.rint(pores.diameters / width).astype(int) - 1, 0))
    return (np.arange(len(counts) + 1) + 0.5) * width, 100 * counts / counts.sum()
