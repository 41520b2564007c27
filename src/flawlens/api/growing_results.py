"""The results folder of a watch. Its record is the truth: masks are in place before an entry, and tables follow it."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path, PurePosixPath

import locket

from flawlens.api.arrivals import Arrival, Stamp
from flawlens.api.inputs import on_disk
from flawlens.api.inspector import Outcome, printable
from flawlens.api.station import STEM, Station
from flawlens.api.workspace import digest
from flawlens.errors import UsageError
from flawlens.outputs import require_vacant
from flawlens.report.ledger import RECORD_FILE, Ledger
from flawlens.report.ledger_tables import LedgerTables
from flawlens.report.records import Record
from flawlens.report.rows import read_rows

LONGEST_STEM_BYTES = 200
"""Leaves room for a number and a suffix within the 255 that file systems allow."""


class GrowingResults:
    def __init__(self, folder: Path, scratch: Path, ledger: Ledger, station: Station) -> None:
        self.folder, self.scratch, self._ledger, self._station = folder, scratch, ledger, station
        self.update_tables = LedgerTables(ledger, folder).update
        self._setup = digest([station.about, station.memory])
        self.interrupted: list[str] = []
        """The files that were being inspected when the last watch died."""
        for note in scratch.glob("inspecting-*"):
            ledger.set_mark(note.name, (ledger.mark(note.name) or 0) + 1)
            self.interrupted.append(os.fsdecode(note.read_bytes()))
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()

    @contextmanager
    def inspecting(self, arrival: Arrival) -> Iterator[None]:
        """Leaves a note behind only if the process dies meanwhile."""
        (note := self.scratch / self._note_name(arrival)).write_bytes(os.fsencode(arrival.name))
        try:
            yield
        finally:
            note.unlink(missing_ok=True)

    def crashes(self, arrival: Arrival) -> int:
        """How often a watch with these options died while it inspected this file."""
        return self._ledger.mark(self._note_name(arrival)) or 0

    def has(self, name: str, stamp: Stamp) -> bool:
        return (last := self._last(name)) is not None and last["stamp"] == stamp

    def is_repeat(self, arrival: Arrival, file_hash: Callable[[], str]) -> bool:
        """Whether the file was only touched or copied again since its last entry. If so, its new stamp is noted."""
        last = self._last(arrival.name)
        if last is None or last["hash"] != file_hash():
            return False
        self._ledger.set_mark(_key(arrival.name), last | {"stamp": arrival.stamp})
        return True

    def add(self, arrival: Arrival, outcome: Outcome) -> Record:
        """The entry and the note that its file is done are one transaction. After a crash, a mask is written again."""
        record = outcome.record
        with self._ledger.transaction():
            if outcome.desk:
                stem = self._free_stem(record["image"])
                self._move_files(outcome.desk.files, stem)
                record = record | {"findings": read_rows(outcome.desk.rows)}
                record |= {key: record[key].replace(STEM, stem) for key in ("mask", "aligned") if key in record}
            failed_with = self._setup if record["error"] else None
            done = {"stamp": arrival.stamp, "hash": record["file_hash"], "failed_with": failed_with}
            self._ledger.set_mark(_key(arrival.name), done)
            return self._station.enter(self._ledger, record)

    def _note_name(self, arrival: Arrival) -> str:
        return f"inspecting-{digest([arrival.name, arrival.stamp, self._setup])}"

    def _last(self, name: str) -> Record | None:
        """An error counts only for the options that gave it, so that correcting them takes the file up again."""
        last = self._ledger.mark(_key(name))
        return last if last and last["failed_with"] in (None, self._setup) else None

    def _free_stem(self, name: str) -> str:
        """A name that comes again gets a number."""
        path = PurePosixPath(name)
        plain = str(path.parent / path.stem.encode()[:LONGEST_STEM_BYTES].decode(errors="ignore"))
        uses = self._ledger.mark(f"stem {on_disk(plain)}") or 0
        for use in count(uses + 1):
            stem = plain if use == 1 else f"{plain}-{use}"
            if not self._ledger.mark(f"stem {on_disk(stem)}"):
                break
        self._ledger.set_mark(f"stem {on_disk(stem)}", 1)
        self._ledger.set_mark(f"stem {on_disk(plain)}", use)
        return stem

    def _move_files(self, files: Path, stem: str) -> None:
        for path in filter(Path.is_file, files.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        for path in list(files.rglob(f"{STEM}.*")):
            target = self.folder / path.parent.relative_to(files) / f"{stem}{path.suffix}"
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(target, ignore_errors=True)  # A Zarr mask that a crash left without an entry.
            path.replace(target)


def _key(name: str) -> str:
    return f"file {printable(name)}"


@contextmanager
def growing_results(folder: Path, station: Station) -> Iterator[GrowingResults]:
    """`folder` is new, empty, or that of an earlier watch."""
    if not (folder / RECORD_FILE).is_file():
        require_vacant(folder)
    scratch = folder / ".unfinished"
    try:
        with ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            ledger = stack.enter_context(Ledger(folder / RECORD_FILE))
            # A server's or a studio's folder has a record too, beside files that must not be replaced.
            if not ledger.mark("watch") and any(not path.name.startswith(RECORD_FILE) for path in folder.iterdir()):
                require_vacant(folder)
            ledger.set_mark("watch", True)
            stack.enter_context(locket.lock_file(folder / ".lock", timeout=0))
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            station.recall_drift(ledger)
            yield GrowingResults(folder, scratch, ledger, station)
    except locket.LockError as error:
        raise UsageError(f"Another watch is writing {folder}. Stop it, or choose another output folder.") from error
    except OSError as error:
        raise UsageError(
            f"{folder} cannot be written ({error.strerror or error}). Check the disk and give the same command again."
        ) from error
