"""The durable record: what was inspected when, by which model and rules, and what people made of it."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json, to_json

from flawlens.errors import UsageError
from flawlens.formats.tables import write_table
from flawlens.report.records import Record

RECORD_FILE = "record.sqlite"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"flaw")
COLUMNS = (
    *("number", "time", "image", "part", "verdict", "class", "score", "error", "reason", "rule"),
    *("unfamiliarity", "drift"),
    *("review", "reviewer", "review_comment", "review_time"),
    *("file_hash", "pixel_hash", "model_hash", "rules_file", "rules_hash", "runtime", "product_version"),
)
ROWS_AT_ONCE = 1000
_ENTRIES = """
    SELECT i.number, i.time, image, file_hash, i.verdict, details, model_hash, rules_file, rules_hash, runtime,
        product_version, r.verdict AS review, reviewer, comment AS review_comment, r.time AS review_time
    FROM inspections i JOIN setups USING (setup)
    LEFT JOIN reviews r ON review = (SELECT max(review) FROM reviews WHERE number = i.number AND finding IS NULL)
"""


class LedgerError(UsageError):
    """The record cannot be read or written."""


class Ledger:
    """Entries and reviews are only ever added, and are on disk when the call returns. Threads may share one."""

    def __init__(self, path: str | Path) -> None:
        self.path, self._lock = Path(path), threading.RLock()
        with self._guarded():
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._db.row_factory = sqlite3.Row
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._db.close()

    def add(self, about: Record, record: Record) -> int:
        """Enter an image's `record`, and give its number. `about` is the head of results.json."""
        rules, described = about.get("rules") or {}, _canonical(about)
        setup = (about["model_hash"], rules.get("file"), rules.get("hash"), about["runtime"], about["product_version"])
        own = (record["image"], record.get("file_hash"), record["verdict"])
        details = {key: record[key] for key in record if key not in ("image", "file_hash", "verdict", "findings")}
        with self.transaction():
            self._db.execute("INSERT OR IGNORE INTO setups VALUES (NULL, ?, ?, ?, ?, ?, ?)", (described, *setup))
            number = self._db.execute(
                "INSERT INTO inspections SELECT NULL, ?, setup, ?, ?, ?, ? FROM setups WHERE about = ?",
                (_now(), *own, _json(details), described),
            ).lastrowid
            rows = ((number, index, _json(row)) for index, row in enumerate(record["findings"]))
            self._db.executemany("INSERT INTO findings VALUES (?, ?, ?)", rows)
        return number  # type: ignore[return-value]

    def review(
        self, number: int, *, reviewer: str, verdict: str, comment: str = "", finding: int | None = None
    ) -> None:
        """Say "accept" or "reject" of an image, or "flaw" or "no flaw" of one of its findings, counted from 0."""
        choices = ("accept", "reject") if finding is None else ("flaw", "no flaw")
        if verdict not in choices:
            raise UsageError(f"A review cannot say {verdict!r}. Choose {' or '.join(choices)}.")
        if not reviewer.strip():
            raise UsageError("A review needs the name of the reviewer.")
        own = self.entry(number)["verdict"]
        if finding is not None and not self._all(
            "SELECT 1 FROM findings WHERE number=? AND finding=?", number, finding
        ):
            raise UsageError(f"Entry {number} of {self.path} has no finding {finding}.")
        overrules = verdict == "no flaw" or (own in choices and verdict != own) or (own, verdict) == ("error", "accept")
        if overrules and not comment.strip():
            raise UsageError("Overruling the model needs a comment that says why.")
        row = (number, finding, _now(), reviewer.strip(), verdict, overrules, comment.strip())
        self._all("INSERT INTO reviews VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *row)

    def entry(self, number: int) -> Record:
        """The image's record without its findings, with what inspected it and with its latest review."""
        if not (rows := self._all(f"{_ENTRIES} WHERE i.number = ?", number)):
            raise UsageError(f"{self.path} has no entry {number}.")
        return _entry(rows[0])

    def entries(self, after: int = 0) -> Iterator[Record]:
        """Oldest first, and a few at a time, so that a long export holds up no writer."""
        while rows := self._all(f"{_ENTRIES} WHERE i.number > ? ORDER BY i.number LIMIT ?", after, ROWS_AT_ONCE):
            yield from map(_entry, rows)
            after = rows[-1]["number"]

    def last_number(self) -> int:
        return self._all("SELECT max(number) FROM inspections")[0][0] or 0

    def findings(self, number: int) -> list[Record]:
        rows = self._all("SELECT measures FROM findings WHERE number = ? ORDER BY finding", number)
        return [from_json(row[0]) for row in rows]

    def reviews(self, number: int) -> list[Record]:
        rows = self._all("SELECT * FROM reviews WHERE number = ? ORDER BY review", number)
        return [dict(row) | {"overrules": bool(row["overrules"])} for row in rows]

    def mark(self, key: str) -> Any:
        """What `set_mark` stored, or None."""
        return next((from_json(row[0]) for row in self._all("SELECT value FROM marks WHERE key = ?", key)), None)

    def set_mark(self, key: str, value: Any) -> None:
        self._all("INSERT OR REPLACE INTO marks VALUES (?, ?)", key, _json(value))

    def write_csv(self, path: str | Path) -> None:
        last = self.last_number()
        totals = {key: None for entry in self.entries() for key in entry.get("totals", ())}
        rows = (entry | entry.get("totals", {}) for entry in self.entries() if entry["number"] <= last)
        write_table(path, [*COLUMNS, *totals], rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is kept, or nothing. One inside another is part of the outer one."""
        with self._guarded():
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def _prepare(self) -> None:
        with self.transaction():
            if not self._all("SELECT 1 FROM sqlite_master"):
                for statement in Path(__file__).with_suffix(".sql").read_text().split(";"):
                    self._db.execute(statement)
                self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if self._all("PRAGMA application_id")[0][0] != APPLICATION_ID:
            raise LedgerError(f"{self.path} is the database of another program. Name another file for the record.")
        if (version := self._all("PRAGMA user_version")[0][0]) != FORMAT_VERSION:
            raise LedgerError(f"{self.path} is a record of format {version}, not {FORMAT_VERSION}. Update flawlens.")
        self._all("PRAGMA journal_mode = WAL")
        self._all("PRAGMA synchronous = FULL")

    def _all(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self._guarded():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            remedy = "Check the path and the disk, or name another file"
            raise LedgerError(f"The record {self.path} cannot be used ({error}). {remedy}.") from error


def _entry(row: sqlite3.Row) -> Record:
    entry = dict(row)
    return from_json(entry.pop("details")) | entry


def _json(value: Any) -> str:
    return to_json(value, fallback=str).decode()


def _canonical(about: Mapping[str, Any]) -> str:
    return json.dumps(about, sort_keys=True, default=str)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
