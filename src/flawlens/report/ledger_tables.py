"""images.csv, findings.csv and bands.csv that keep up with a record."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from flawlens.formats.tables import extend_table, write_table
from flawlens.report.folder import FINDING_COLUMNS, IMAGE_COLUMNS
from flawlens.report.ledger import Ledger
from flawlens.report.records import Record

ENTRY_COLUMNS = (*IMAGE_COLUMNS, "rule", "number", "time", "drift", "mask")
LOCKED_SECONDS = 10


class LedgerTables:
    """New rows are appended. A table is written anew only when it needs a further column, or is not as it was left."""

    def __init__(self, ledger: Ledger, folder: Path) -> None:
        self._ledger, self._folder, self._locked_until = ledger, folder, 0.0

    def update(self) -> None:
        if time.monotonic() < self._locked_until:
            return
        try:
            self._update("images.csv", ENTRY_COLUMNS, _image_rows)
            self._update("findings.csv", (*FINDING_COLUMNS, "number"), self._finding_rows)
            self._update("bands.csv", ("image", "number"), _band_rows)
        except PermissionError:  # On Windows, a table that is open in a spreadsheet. It catches up when it is closed.
            self._locked_until = time.monotonic() + LOCKED_SECONDS

    def _update(self, name: str, first_columns: Iterable[str], rows_of: Callable[[Record], list[Record]]) -> None:
        path, last = self._folder / name, self._ledger.last_number()
        left = self._ledger.mark(name) or {"number": 0, "columns": list(first_columns), "state": None}
        is_as_left = path.is_file() and _state(path) == left["state"]
        if is_as_left and left["number"] == last:
            return

        def rows(after: int) -> Iterator[Record]:
            entries = takewhile(lambda entry: entry["number"] <= last, self._ledger.entries(after))
            return (row for entry in entries for row in rows_of(entry))

        columns = list(dict.fromkeys(left["columns"]) | {key: None for row in rows(left["number"]) for key in row})
        if is_as_left and columns == left["columns"]:
            extend_table(path, columns, rows(left["number"]))
        else:
            write_table(unfinished := path.with_name(f".{name}"), columns, rows(0))
            unfinished.replace(path)
        self._ledger.set_mark(name, {"number": last, "columns": columns, "state": _state(path)})

    def _finding_rows(self, entry: Record) -> list[Record]:
        return _of(entry, self._ledger.findings(entry["number"]))


def _band_rows(entry: Record) -> list[Record]:
    return _of(entry, entry["bands"])


def _of(entry: Record, rows: list[Record]) -> list[Record]:
    return [{"image": entry["image"], "number": entry["number"]} | row for row in rows]


def _state(path: Path) -> list[int]:
    """The size alone would not show "reject" turned into "accept"."""
    return [(state := path.stat()).st_size, state.st_mtime_ns]


def _image_rows(entry: Record) -> list[Record]:
    return [{key: entry.get(key) for key in ENTRY_COLUMNS} | entry["totals"]]
