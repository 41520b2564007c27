"""The measures of a pore space, from a volume or a single section."""

import math
from dataclasses import dataclass

import numpy as np

from flawlens.blocks import blocks
from flawlens.measure.apertures import voxel_size
from flawlens.measure.pore_paths import connected_voxels, tortuosity
from flawlens.measure.pore_sizes import pore_diameters
from flawlens.measure.pore_sums import count_pores, surface_density
from flawlens.measure.surroundings import READ_VOXELS
from flawlens.scan import Pixels
from flawlens.units import Spacing

MOST_VOXELS = 2**30
BYTES_PER_VOXEL = 8
"""Sizes and ways through the pores are measured on the whole mask at once, within these two limits."""


@dataclass(frozen=True, eq=False)
class PoreMeasures:
    """Each key of `totals` carries its unit. `profile` is the porosity of each slice, in percent.

    `diameters` are those of a sample of pore voxels, in rising order and in the scan's unit.
    `is_whole` is false where the mask was too large for sizes and ways.
    """

    totals: dict[str, float]
    profile: np.ndarray
    diameters: np.ndarray
    grid: tuple[int, ...]
    spacing: Spacing | None
    is_whole: bool

    @property
    def is_section(self) -> bool:
        return self.grid[0] == 1


def measure_pores(pores: Pixels, *, spacing: Spacing | None, memory: float = math.inf) -> PoreMeasures:
    """`pores` is boolean, on axes z, y, x. A volume of one slice is a section, whose `spacing` needs no z."""
    grid, is_section = pores.shape, pores.shape[0] == 1
    spacing = spacing and spacing[-2 if is_section else -3 :]
    pitch, finest, unit = voxel_size(spacing and (min(spacing), *spacing)[-3:])
    voxels = math.prod(grid)
    if is_whole := voxels <= min(MOST_VOXELS, memory / BYTES_PER_VOXEL):
        pores = _held(pores)
    counts = count_pores(pores)
    pore_voxels, axes = int(counts.by_slice.sum()), 2 if is_section else 3
    # A section shows outlines, whose length per area is π/4 of the surface per volume if no direction is favoured.
    surface = surface_density(pores, pitch) / finest * (4 / math.pi if is_section else 1)
    of = "section_" * is_section
    totals = {
        "porosity_percent": 100 * pore_voxels / voxels,
        f"specific_surface_per_{unit}": surface,
        f"pore_chord_mean_{unit}": 4 * pore_voxels / voxels / surface if surface else math.nan,
        f"{of}euler_number": counts.euler_number,
        f"{of}euler_density_per_{unit}{axes}": counts.euler_per_voxel / float(pitch.prod() * finest**axes),
    }
    has_sizes = is_whole and 0 < pore_voxels < voxels
    diameters = np.sort(pore_diameters(np.asarray(pores), pitch)).astype(float) * finest if has_sizes else np.empty(0)
    sizes = [diameters.mean(), *np.percentile(diameters, (10, 50, 90, 100))] if has_sizes else [math.nan] * 5
    for name, size in zip(("mean", "p10", "median", "p90", "max"), sizes, strict=True):
        totals[f"{of}pore_diameter_{name}_{unit}"] = float(size)
    if not is_section:
        totals |= _ways(np.asarray(pores) if is_whole else None, pitch)
    return PoreMeasures(totals, 100 * counts.by_slice / math.prod(grid[1:]), diameters, grid, spacing, is_whole)


def _held(pores: Pixels) -> np.ndarray:
    """Slice by slice would be slow, and all at once would also hold the mask in its stored type."""
    whole = np.empty(pores.shape, bool)
    for block in blocks(pores.shape, (max(READ_VOXELS // math.prod(pores.shape[1:]), 1), *pores.shape[1:])):
        whole[block.core] = pores[block.core]
    return whole


def _ways(pores: np.ndarray | None, pitch: np.ndarray) -> dict[str, float]:
    shares, detours = [math.nan] * 4, [math.nan] * 3
    if pores is not None:
        through, closed = connected_voxels(pores)
        shares = [100 * voxels / pores.size for voxels in (closed, *through[::-1])]
        detours = [tortuosity(pores, pitch, axis) if through[axis] else math.nan for axis in (2, 1, 0)]
    names = ["closed_porosity_percent", *(f"connected_porosity_{axis}_percent" for axis in "xyz")]
    return dict(zip([*names, *(f"tortuosity_{axis}" for axis in "xyz")], shares + detours, strict=True))
