"""Measure each connected flaw of a volume, from the summaries of its blocks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flawlens.blocks import blocks
from flawlens.errors import ImageError
from flawlens.findings import Finding
from flawlens.measure.apertures import STEPS, Distribution, voxel_size
from flawlens.measure.pieces import join
from flawlens.measure.runs import group_starts
from flawlens.measure.summaries import LISTS, PER_PIECE, Summary, erase_specks, preview_cell, smallest, summarise_block
from flawlens.measure.volume_table import FindingTable, measure_flaws
from flawlens.scan import Pixels
from flawlens.units import Spacing

__all__ = ["VolumeMeasures", "erase_specks", "measure_volume", "merge_summaries", "point_on", "summarise_block"]

BLOCK_SIZE = 256


@dataclass(frozen=True, eq=False)
class VolumeMeasures:
    """The `findings` of a volume in reading order, and the `apertures` of each class number that has any.

    `preview` is a coarse copy of the mask: 0 in cells without a flaw, and otherwise 1 more than the widest aperture
    there, in steps. `speck_ports` tells `erase_specks` which flaws across blocks were too small.
    """

    findings: FindingTable
    apertures: dict[int, Distribution]
    preview: np.ndarray
    speck_ports: np.ndarray
    grid: tuple[int, ...]
    spacing: Spacing | None

    def totals(self, classes: Sequence[str]) -> dict[str, float]:
        pitch, finest, unit = voxel_size(self.spacing)
        found, spread = self.findings, self.apertures.values()

        def amounts(of: str, voxels: np.ndarray) -> dict[str, float]:
            return {
                f"findings{of}": len(voxels),
                f"volume{of}_{unit}3": float(voxels.sum() * pitch.prod() * finest**3),
                f"volume{of}_percent": 100 * int(voxels.sum()) / math.prod(self.grid),
            }

        volume, area = sum(d.voxels.sum() * d.voxel_volume for d in spread), sum(d.areas.sum() for d in spread)
        totals = amounts("", found.voxels) | {
            f"surface_area_{unit}2": float(found.columns["surface"].sum(dtype=float) * finest**2),
            f"aperture_mean_{unit}": float(volume / area) if area else math.nan,
            f"aperture_max_{unit}": max((float(each.apertures[-1]) for each in spread), default=math.nan),
        }
        for number, name in enumerate(classes[1:], 1):
            totals |= amounts(f"_{name}", found.voxels[found.class_numbers == number])
        return totals


def measure_volume(
    mask: Pixels,
    probabilities: Pixels | None = None,
    *,
    spacing: Spacing | None,
    min_voxels: Sequence[int] | None = None,
    block_size: int | Sequence[int] = BLOCK_SIZE,
    tick: Callable[[], None] = lambda: None,
) -> VolumeMeasures:
    """One finding per 26-connected region of one class in `mask` (z, y, x). Any `block_size` gives the same."""
    if len(mask.shape) != 3:
        raise ImageError(f"A volume has three axes, not the shape {mask.shape}. Measure an image as regions.")

    def summaries() -> Iterator[Summary]:
        for block in blocks(mask.shape, block_size):
            yield summarise_block(mask, probabilities, block.core, spacing=spacing, min_voxels=min_voxels)
            tick()

    return merge_summaries(summaries(), grid=mask.shape, spacing=spacing, min_voxels=min_voxels)


def merge_summaries(
    summaries: Iterable[Summary],
    *,
    grid: Sequence[int],
    spacing: Spacing | None,
    min_voxels: Sequence[int] | None = None,
) -> VolumeMeasures:
    """Join the summaries of all blocks, in any order. Only the pieces that cross a seam are held until the end."""
    merge = _Merge(tuple(grid), spacing, min_voxels)
    crossing = [_no_pieces()]
    for summary in filter(None, summaries):
        large, has_port = merge.large(summary), np.zeros(len(summary["class_number"]), bool)
        has_port[summary["ports"][:, 0]] = True
        merge.paint(summary["cells"][large[summary["cells"][:, 0]]])
        summary = summary | {"cells": summary["cells"][~large[summary["cells"][:, 0]]]}
        if (whole := large & ~has_port).any():
            merge.add(_chosen(summary, whole))
        if has_port.any():
            crossing.append(_chosen(summary, has_port))
    flaws = _joined(crossing)
    large = merge.large(flaws)
    merge.add(_chosen(flaws, large))
    return merge.result(np.unique(flaws["ports"][~large[flaws["ports"][:, 0]], 1]))


def point_on(finding: Finding, measured: VolumeMeasures) -> np.ndarray:
    """The cell with a flaw that is nearest to the centroid, which for a bent crack lies beside it."""
    cell, start, last = preview_cell(measured.grid)[0], np.array(finding.start), np.array(finding.stop) - 1
    centre = np.array([finding.measures[f"{axis}_centre_px"] for axis in "zyx"])
    box = measured.preview[tuple(map(slice, start // cell, last // cell + 1))]
    nearest = []
    for z, layer in enumerate(box):
        places = (np.insert(np.argwhere(layer), 0, z, axis=1) + start // cell) * cell + cell // 2
        nearest += places[np.argsort(((places - centre) ** 2).sum(axis=1))[:1]].tolist()
    return np.clip(min(nearest, key=lambda place: ((place - centre) ** 2).sum()), start, last)


class _Merge:
    def __init__(self, grid: tuple[int, ...], spacing: Spacing | None, min_voxels: Sequence[int] | None) -> None:
        self._grid, self._spacing, self._min_voxels = grid, spacing, min_voxels
        self._preview = np.zeros(preview_cell(grid)[1], np.uint16)
        self._apertures: dict[int, np.ndarray] = {}
        self._columns: dict[str, list[np.ndarray]] = {}

    def large(self, pieces: Summary) -> np.ndarray:
        return pieces["moments"][:, 0] >= smallest(pieces["class_number"], self._min_voxels)

    def paint(self, cells: np.ndarray) -> None:
        np.maximum.at(self._preview.reshape(-1), cells[:, 1], cells[:, 2].astype(np.uint16))

    def add(self, flaws: Summary) -> None:
        self.paint(flaws["cells"])
        for name, column in measure_flaws(flaws, self._grid, voxel_size(self._spacing)[0]).items():
            self._columns.setdefault(name, []).append(column)
        flaw, steps, voxels = flaws["apertures"].T
        for number in np.unique(flaws["class_number"][flaw]).tolist():
            own = flaws["class_number"][flaw] == number
            np.add.at(self._apertures.setdefault(number, np.zeros(2**16, np.int64)), steps[own], voxels[own])

    def result(self, speck_ports: np.ndarray) -> VolumeMeasures:
        order = np.argsort(np.concatenate(self._columns["first_voxel"]))
        columns = {name: np.concatenate(self._columns.pop(name))[order] for name in list(self._columns)}
        pitch, finest, _ = voxel_size(self._spacing)
        apertures = {
            number: Distribution(np.trim_zeros(voxels, "b"), finest / STEPS, float(pitch.prod() * finest**3))
            for number, voxels in sorted(self._apertures.items())
        }
        findings = FindingTable(columns, self._grid, self._spacing)
        return VolumeMeasures(findings, apertures, self._preview, speck_ports, self._grid, self._spacing)


def _no_pieces() -> Summary:
    widths = {"surface_and_euler": 4, "moments": 10, "central_moments": 10, "start": 3, "stop": 3}
    widths |= {"apertures": 3, "cells": 3, "ports": 2}
    empty = {name: np.empty((0, widths[name]) if name in widths else 0, np.uint8) for name in (*PER_PIECE, *LISTS)}
    return empty | {name: empty[name].astype(np.int64) for name in ("apertures", "ports")}


def _renumbered(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    table[:, 0] = numbers[table[:, 0]]
    return table


def _chosen(pieces: Summary, wanted: np.ndarray) -> Summary:
    lists = {name: _renumbered(pieces[name][wanted[pieces[name][:, 0]]], np.cumsum(wanted) - 1) for name in LISTS}
    return {name: pieces[name][wanted] for name in PER_PIECE} | lists


def _joined(parts: list[Summary]) -> Summary:
    """One summary with a piece per flaw. It takes the arrays out of `parts`, so that none is held twice."""
    count = 0
    for part in parts:
        for name in LISTS:
            part[name][:, 0] += count
        count += len(part["class_number"])
    flaws = {name: np.concatenate([part.pop(name) for part in parts]) for name in LISTS}
    flaw = join(count, flaws["ports"])
    order = np.argsort(flaw, kind="stable")
    first = group_starts(flaw[order])
    for name, combine in PER_PIECE.items():
        flaws[name] = combine.reduceat(np.concatenate([part.pop(name) for part in parts])[order], first)
    return flaws | {name: _renumbered(flaws[name], flaw) for name in LISTS}
