"""From the sums over whole flaws to their measures, kept as columns since a scan may hold a million flaws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flawlens.findings import Finding
from flawlens.measure.apertures import STEPS, voxel_size
from flawlens.measure.orientation import dip_and_azimuth
from flawlens.measure.pieces import tally
from flawlens.measure.runs import group_starts
from flawlens.measure.summaries import Summary
from flawlens.units import Spacing

ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class FindingTable(Sequence[Finding]):
    """Findings that are made when they are asked for. `columns` are those of `measure_flaws`."""

    columns: Summary
    grid: tuple[int, ...]
    spacing: Spacing | None

    @property
    def class_numbers(self) -> np.ndarray:
        return self.columns["class_number"]

    @property
    def scores(self) -> np.ndarray:
        return self.columns["score"]

    @property
    def voxels(self) -> np.ndarray:
        return self.columns["voxels"]

    def largest(self, count: int) -> list[int]:
        return np.argsort(-self.voxels, kind="stable")[:count].tolist()

    def __len__(self) -> int:
        return len(self.voxels)

    def __getitem__(self, index: Any) -> Any:
        return self._findings(index) if isinstance(index, slice) else self._findings([index])[0]

    def __iter__(self) -> Iterator[Finding]:
        for start in range(0, len(self), ROWS_AT_ONCE):
            yield from self[start : start + ROWS_AT_ONCE]

    def _findings(self, index: slice | list[int]) -> list[Finding]:
        part = {name: column[index] for name, column in self.columns.items()}
        pitch, finest, unit = voxel_size(self.spacing)
        start, stop = part["start"], part["stop"]
        at_min, at_max = (start == 0).astype(int), (stop == self.grid).astype(int)

        def named(pattern: str, names: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
            return {pattern.format(name, unit=unit): column for name, column in zip(names, values.T, strict=True)}

        measures = {
            f"volume_{unit}3": part["voxels"] * pitch.prod() * finest**3,
            f"surface_area_{unit}2": _decimal(part["surface"], finest**2),
            **named("aperture_{}_{unit}", ("mean", "median", "p95", "max"), _decimal(part["apertures"], finest)),
            "aperture_measured_percent": _decimal(part["measured"], 100),
            **named("{}_{unit}", ("length", "breadth"), _decimal(part["sides"], finest)),
            **named("{}_extent_{unit}", "xyz", ((stop - start) * pitch * finest)[:, ::-1]),
            **named("{}_deg", ("dip", "azimuth"), part["angles"].astype(float).round(2)),
            **named("{}_centre_px", "xyz", part["centre"][:, ::-1].astype(float).round(3)),
            "touches_border": (at_min | at_max).max(axis=1),
            **named("touches_{}_min", "xyz", at_min[:, ::-1]),
            **named("touches_{}_max", "xyz", at_max[:, ::-1]),
            **named("spans_{}", "xyz", (at_min & at_max)[:, ::-1]),
            "euler_number": part["euler"],
        }
        rows = zip(*(column.tolist() for column in measures.values()), strict=True)
        corners = (map(tuple, corner.tolist()) for corner in (start, stop))
        described = (dict(zip(measures, row, strict=True)) for row in rows)
        return list(map(Finding, part["class_number"].tolist(), part["score"].tolist(), *corners, described))


def _decimal(values: np.ndarray, factor: float) -> np.ndarray:
    """Single-precision `values` times `factor`, to the six digits that mean something."""
    values = values.astype(float) * factor
    scale = 10 ** (5 - np.floor(np.log10(np.where(values > 0, values, 1))))
    return np.rint(values * scale) / scale


def measure_flaws(flaws: Summary, grid: tuple[int, ...], pitch: np.ndarray) -> Summary:
    """A row per flaw, from a summary whose pieces are whole flaws. Lengths are in the finest voxel size."""
    from flawlens.measure.voxel_sums import AREA_STEPS

    voxels, surfaces = flaws["moments"][:, 0], flaws["surface_and_euler"][:, :3]
    centre, spread = _centre_and_spread(flaws["moments"], flaws["start"], pitch)
    apertures, measured = _aperture_statistics(flaws["apertures"], len(voxels))
    middle = _centre_and_spread(flaws["central_moments"], flaws["start"], pitch)[1]
    single: Summary = {
        "surface": surfaces.sum(axis=1) / AREA_STEPS,
        "apertures": apertures,
        "measured": measured / voxels,
        "sides": np.sqrt(12 * np.linalg.eigvalsh(spread + np.diag(pitch**2 / 12))[:, :0:-1]),
        "angles": dip_and_azimuth(middle, surfaces, flaws["stop"] - flaws["start"] == grid),
        "centre": centre,
    }
    return {
        **{name: flaws[name] for name in ("class_number", "first_voxel", "start", "stop")},
        **{name: column.astype(np.float32) for name, column in single.items()},
        "voxels": voxels.astype(np.int64),
        "euler": flaws["surface_and_euler"][:, 3].astype(np.int32),
        "score": flaws["evidence"] / (255 * voxels),
    }


def _centre_and_spread(moments: np.ndarray, corner: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, sums, corner = moments[:, :1], moments[:, 1:4], corner.astype(float)
    # Moving the sums to the flaw's own corner is exact, and keeps a small flaw far from the origin precise.
    near = sums - count * corner
    squares = moments[:, [[4, 5, 6], [5, 7, 8], [6, 8, 9]]] - corner[:, :, None] * sums[:, None]
    squares -= near[:, :, None] * corner[:, None]
    mean = near / np.maximum(count, 1)
    spread = squares / np.maximum(count, 1)[:, None] - mean[:, :, None] * mean[:, None]
    return corner + mean, spread * np.outer(pitch, pitch)


def _aperture_statistics(table: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Per flaw the mean, median, 95th percentile and maximum over its mid-surface, and the voxels they rest on."""
    keys, voxels = tally(table[:, 0] << 16 | table[:, 1], table[:, 2])
    flaw, steps = keys >> 16, keys & 0xFFFF
    first, statistics = group_starts(flaw), np.full((count, 4), np.nan)
    # In whole numbers, so that a percentile does not depend on which flaws are worked out together.
    areas = (voxels << 20) // steps
    total = np.add.reduceat(areas, first)
    before = np.cumsum(total) - total
    ranked = (steps[np.searchsorted(np.cumsum(areas), before - (-total * part // 20))] for part in (10, 19))
    mean = np.add.reduceat(voxels, first) / np.add.reduceat(voxels / steps, first)
    statistics[flaw[first]] = np.column_stack([mean, *ranked, np.maximum.reduceat(steps, first)]) / STEPS
    return statistics, np.bincount(flaw, voxels, count)
