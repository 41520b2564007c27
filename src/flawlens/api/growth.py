"""Follow cracks through the scans of a load test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from flawlens.api.load_steps import LoadStep, read_steps
from flawlens.blocks import blocks
from flawlens.console import Ticker, progress_bar, say
from flawlens.errors import UsageError
from flawlens.measure.growth import Step, first_step, next_step
from flawlens.measure.volumes import BLOCK_SIZE, measure_volume
from flawlens.outputs import new_folder, require_vacant
from flawlens.report.growth import Series, write_growth
from flawlens.report.page import REPORT_FILE
from flawlens.report.records import Record

MIN_FOUND_AGAIN = 0.5


@dataclass(frozen=True)
class GrowthResult:
    """`steps` are the rows of steps.csv; `report` is the page, when a folder was written."""

    steps: list[Record] = field(repr=False)
    warnings: list[str]
    report: Path | None
    _series: Series = field(repr=False)

    @cached_property
    def cracks(self) -> list[Record]:
        """The rows of cracks.csv, ready for `pandas.DataFrame`."""
        return list(self._series.crack_rows())


def growth(
    results: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    loads: str | Sequence[float] | None = None,
    load_unit: str | None = None,
    align: bool = True,
) -> GrowthResult:
    """Total the flaws of each scan, and follow each from scan to scan by its overlap.

    `results` are folders written by `inspect`; their volumes, in order, are the steps. `loads` has a number per step,
    or is text such as "0,2.5,5". With `align`, a shift of the specimen between two scans is estimated and allowed for.
    """
    if output is not None:
        require_vacant(Path(output))
    scans = read_steps([Path(folder) for folder in ([results] if isinstance(results, str | Path) else results)])
    numbers = None if loads is None else _parse_loads(loads, len(scans))
    if load_unit and not numbers:
        raise UsageError("A unit of load was given without loads. Add --loads, with a number per scan.")
    with progress_bar() as progress:
        steps = _follow(scans, align, Ticker(progress))
    warnings = _warnings(scans, steps)
    for warning in warnings:
        say(warning)
    series = Series([scan.name for scan in scans], steps, scans[0].classes, numbers, load_unit, align)
    if output is not None:
        with new_folder(Path(output)) as folder:
            write_growth(folder, series, warnings)
    return GrowthResult(series.step_rows(), warnings, None if output is None else Path(output) / REPORT_FILE, series)


def _parse_loads(loads: str | Sequence[float], count: int) -> list[float]:
    try:
        numbers = [float(load) for load in (loads.split(",") if isinstance(loads, str) else loads)]
    except (TypeError, ValueError):
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise UsageError(
            f"The loads {loads!r} are not all numbers. Write them like 0,2.5,5 and the unit as --load-unit."
        )
    if len(numbers) != count:
        raise UsageError(f"There are {count} scans but {len(numbers)} loads. Give one each, like 0,2.5,5.")
    return numbers


def _follow(scans: list[LoadStep], align: bool, ticker: Ticker) -> list[Step]:
    steps: list[Step] = []
    passes = (2 * len(scans) - 1) * sum(1 for _ in blocks(scans[0].mask.shape, BLOCK_SIZE))
    with ticker.stage("following cracks", passes) as tick:
        for index, scan in enumerate(scans):
            measured = measure_volume(scan.mask, spacing=scans[0].spacing, tick=tick)
            if measured.findings.class_numbers.max(initial=0) >= len(scan.classes):
                raise UsageError(f"The mask of {scan.name} holds values that are no class. Inspect the scan again.")
            if steps:
                steps.append(next_step(steps[-1], scans[index - 1].mask, scan.mask, measured, align=align, tick=tick))
            else:
                steps.append(first_step(measured))
    return steps


def _warnings(scans: list[LoadStep], steps: list[Step]) -> list[str]:
    warnings = [f"{scan.name} was left for review: {scan.doubt}" for scan in scans if scan.doubt]
    for number, step in enumerate(steps):
        if step.found_again is not None and step.found_again < MIN_FOUND_AGAIN:
            warnings.append(
                f"Only {step.found_again:.0%} of the flaw volume of step {number} is found again in step {number + 1}. "
                "Unless cracks have closed, the scans are out of order, not aligned or of different specimens. "
                "The totals hold; which crack is which does not."
            )
    return warnings
