"""Relate band widths to the user's own strength tests."""

from dataclasses import dataclass, field
from pathlib import Path

from flawlens.api.specimens import read_study
from flawlens.console import say
from flawlens.datasets.problems import some
from flawlens.measure.strength import calibrate
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.page import REPORT_FILE
from flawlens.report.records import Record
from flawlens.report.strength import summarise, write_strength


@dataclass(frozen=True)
class StrengthResult:
    """`summary` is the content of strength.json; `report` is the page, when a folder was written."""

    summary: Record = field(repr=False)
    report: Path | None


def strength(
    results: str | Path,
    table: str | Path,
    output: str | Path | None = None,
    *,
    column: str | None = None,
    class_name: str | None = None,
) -> StrengthResult:
    """Fit strength to a band measure, cross-validate the fit, and predict the inspected images that have no strength.

    `results` is a folder written by `inspect`. `table` is a CSV or XLSX file with the columns image, strength and
    optionally group. `column` and `class_name` choose among several columns of strength or classes of band.
    """
    if output is not None:
        require_vacant(Path(output))
    study = read_study(Path(results), Path(table), column=column, class_name=class_name)
    if study.unmatched_rows:
        say(f"No inspected image matches {table}, {some(study.unmatched_rows, 5)}.")
    if study.left_out:
        say(f"Left out: {some((f'{image} ({reason})' for image, reason in study.left_out.items()), 5)}.")
    calibration = calibrate(study.tested)
    summary = summarise(study, calibration)
    if output is None:
        return StrengthResult(summary, None)
    with new_folder(Path(output)) as folder:
        write_strength(folder, summary, calibration, source=Path(table).name)
    return StrengthResult(summary, Path(output) / REPORT_FILE)
