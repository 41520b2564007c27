"""The rows of findings.csv. A scan may have a million, so they are made, stored and read back a few at a time."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from flawlens.findings import Finding

Row = dict[str, Any]
_CORNERS = {axes: [f"{axis}_{end}" for end in ("min", "max") for axis in "xyz"[:axes]] for axes in (2, 3)}


@dataclass
class FindingRows:
    """Where rules were applied, `breaks` names those that a finding breaks, by its number."""

    findings: Sequence[Finding]
    classes: Sequence[str]
    breaks: Mapping[int, str] | None = None

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, range(len(self.findings)), self.findings)

    def __getitem__(self, number: int) -> Row:
        return self._row(number, self.findings[number])

    def _row(self, number: int, finding: Finding) -> Row:
        row: Row = {"class": self.classes[finding.class_number], "score": round(finding.score, 4)}
        row.update(zip(_CORNERS[len(finding.start)], map(int, finding.start[::-1] + finding.stop[::-1]), strict=True))
        row.update(tidy(finding.measures))
        return row if self.breaks is None else row | {"breaks": self.breaks.get(number)}


def tidy(measures: Mapping[str, float]) -> Row:
    """Drop the noise digits of floating point. JSON has no NaN, so a measure that does not exist becomes None."""
    return {
        key: value if isinstance(value, int) else float(f"{value:.9g}") if math.isfinite(value) else None
        for key, value in measures.items()
    }


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """A line of JSON each."""
    with path.open("wb") as file:
        file.writelines(to_json(row) + b"\n" for row in rows)


def read_rows(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        yield from map(from_json, file)
