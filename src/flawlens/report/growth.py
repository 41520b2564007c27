"""The outcome of `growth`: a table of steps, a table of cracks, and a page."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from flawlens.formats.tables import write_table
from flawlens.measure.alignment import MOST_SHIFT
from flawlens.measure.apertures import voxel_size
from flawlens.measure.growth import CHANGES, UNCHANGED, Step
from flawlens.report import charts
from flawlens.report.page import REPORT_FILE, write_page
from flawlens.report.records import Record
from flawlens.report.rows import FindingRows, Row, tidy
from flawlens.report.volume_pictures import colour_scale, projection
from flawlens.version import __version__

FORMAT_VERSION = 1
MAIN_CRACKS, MOST_PICTURED = 6, 24
CRACK_COLUMNS = ("step", "image", "load", "crack", "change", "from_cracks", "volume_change_percent", "finding")


@dataclass(frozen=True, eq=False)
class Series:
    """The scans of one load test, with a name and perhaps a load for each."""

    names: list[str]
    steps: list[Step]
    classes: Sequence[str]
    loads: list[float] | None
    load_unit: str | None
    aligned: bool

    def _head(self, index: int) -> Record:
        return {"step": index + 1, "image": self.names[index], "load": self.loads[index] if self.loads else None}

    def step_rows(self) -> list[Record]:
        rows = []
        for index, step in enumerate(self.steps):
            counts = np.bincount(step.change, minlength=len(CHANGES)).tolist()
            links = dict(zip(CHANGES[1:], counts[1:], strict=True)) | {"closed": len(step.closed)}
            links |= {
                f"{axis}_shift_px": voxels for axis, voxels in zip("xyz", (step.shift or (0, 0, 0))[::-1], strict=True)
            }
            links["found_again_percent"] = None if step.found_again is None else round(100 * step.found_again, 1)
            totals = tidy(step.measured.totals(self.classes))
            rows.append(self._head(index) | totals | (links if index else dict.fromkeys(links)))
        return rows

    def crack_rows(self) -> Iterator[Record]:
        for index, step in enumerate(self.steps):
            for place, row in enumerate(FindingRows(step.measured.findings, self.classes)):
                yield self._crack_row(index, place, row)
            yield from (self._head(index) | {"crack": crack, "change": "closed"} for crack in step.closed.tolist())

    def history(self, crack: int) -> list[Record]:
        """The rows of one crack, in the steps where it exists under that number."""
        return [
            self._crack_row(index, place, FindingRows(step.measured.findings, self.classes)[place])
            for index, step in enumerate(self.steps)
            for place in np.flatnonzero(step.crack == crack).tolist()
        ]

    def _crack_row(self, index: int, place: int, row: Row) -> Record:
        del row["score"]  # A mask does not hold it.
        step = self.steps[index]
        parents = step.parents[slice(*np.searchsorted(step.parents[:, 0], [place, place + 1])), 1].tolist()
        before, voxels = float(step.voxels_before[place]), int(step.measured.findings.voxels[place])
        links = {
            "crack": int(step.crack[place]),
            "change": CHANGES[step.change[place]],
            "from_cracks": " ".join(map(str, parents)),
            "volume_change_percent": round(100 * (voxels / before - 1), 2) if before else None,
            "finding": place + 1,
        }
        return self._head(index) | links | row


def write_growth(folder: Path, series: Series, warnings: list[str]) -> None:
    rows, cracks = series.step_rows(), series.crack_rows()
    write_table(folder / "steps.csv", list(rows[0]), rows)
    first = next(cracks, None)
    write_table(folder / "cracks.csv", list(first or CRACK_COLUMNS), chain([first] if first else [], cracks))
    about = {"format_version": FORMAT_VERSION, "flawlens_version": __version__}
    about |= {"load_unit": series.load_unit, "aligned": series.aligned, "warnings": warnings, "steps": rows}
    (folder / "growth.json").write_text(json.dumps(about, indent=1, allow_nan=False) + "\n", "utf-8")

    volumes, unit = [step.measured for step in series.steps], voxel_size(series.steps[0].measured.spacing)[2]
    histories = {crack: series.history(crack) for crack in _main_cracks(series.steps)}
    scale, axis = colour_scale(volumes), _fullest_axis(series.steps)
    pictured = np.unique(np.linspace(0, len(rows) - 1, MOST_PICTURED).round().astype(int)).tolist()
    write_page(
        folder / REPORT_FILE,
        "growth.html",
        **about,
        unit=unit,
        scale=scale,
        histories=histories,
        pictures=[(rows[index], projection(volumes[index], axis, scale["top"])) for index in pictured],
        charts=_charts(series, rows, histories, unit),
        most_shift=MOST_SHIFT,
        unchanged=UNCHANGED,
    )


def _main_cracks(steps: list[Step]) -> list[int]:
    largest = np.zeros(steps[-1].cracks_so_far + 1, np.int64)
    for step in steps:
        np.maximum.at(largest, step.crack, step.measured.findings.voxels)
    return (1 + np.argsort(-largest[1:], kind="stable")[:MAIN_CRACKS]).tolist()


def _fullest_axis(steps: list[Step]) -> int:
    """The axis along which the flaws fill most of the picture, so that the main crack is seen face on."""
    preview = max(steps, key=lambda step: step.measured.findings.voxels.sum()).measured.preview
    return int(np.argmax([preview.any(axis=axis).mean() for axis in range(3)]))


def _charts(series: Series, rows: list[Record], histories: dict[int, list[Record]], unit: str) -> list[str]:
    along = "load" if series.loads else "step"

    def chart(curves: dict[str, list[Record]], column: str, label: str) -> str:
        points = {name: ([row[along] for row in own], [row[column] for row in own]) for name, own in curves.items()}
        x_label = f"load ({series.load_unit})" if series.load_unit else along
        return charts.scatter(points, lines=points, x_label=x_label, y_label=label)

    whole, each = {"all flaws": rows}, {f"crack {crack}": history for crack, history in histories.items()}
    return [
        chart(whole, f"volume_{unit}3", f"volume of all flaws ({unit}³)"),
        chart(whole, f"surface_area_{unit}2", f"surface of all flaws ({unit}²)"),
        chart(each, f"volume_{unit}3", f"volume of the largest cracks ({unit}³)"),
        chart(each, f"aperture_mean_{unit}", f"their mean aperture ({unit})"),
    ]
