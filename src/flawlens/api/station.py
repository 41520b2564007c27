"""A model at work on a line, for `serve` and `inspect --watch`: it inspects files as they come, and records each."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flawlens.api.batch import WORKERS, describe_setup, require_maps
from flawlens.api.drift import WINDOW, Drift
from flawlens.api.inputs import Job
from flawlens.api.inspector import Inspector, Outcome, file_hash, printable
from flawlens.api.workspace import Desk
from flawlens.console import say
from flawlens.errors import UsageError
from flawlens.formats.registry import BY_SUFFIX
from flawlens.inference import budget
from flawlens.inference.engine import Engine
from flawlens.inference.model import Model, load
from flawlens.report.files import Extras, FileWriter
from flawlens.report.ledger import Ledger
from flawlens.report.records import Record
from flawlens.scan import Scan
from flawlens.units import parse_spacing

if TYPE_CHECKING:
    from flawlens.api.judging import GivenRules

STEM = "flawlens-input"
"""Of the private copy of an input, and of the files that come of it."""


def copy_name(name: str) -> str:
    """Nothing of a given name reaches the disk but a known suffix, which tells some formats apart."""
    suffix = Path(name).suffix.lower()
    return STEM + suffix * (suffix in BY_SUFFIX)


class Station:
    """Mistakes in the options are raised here, before any image. Up to `WORKERS` threads may inspect at once."""

    def __init__(
        self,
        model: str | Path | Model,
        *,
        reading: Record,
        threshold: float | None,
        rules: "GivenRules | None",
        memory: str | int | None,
        extras: Extras,
    ) -> None:
        self.model, self.reading, judge = load(model), reading, None
        require_maps(self.model, extras)
        if reading["spacing"] is not None:
            _require_spacing(reading["spacing"])
        if rules is not None:
            from flawlens.api.judging import Judge

            judge = Judge(rules, self.model, threshold)
            if (judge.rules.book.views_per_part or 1) > 1:
                say("Each image gets its own verdict here: views_per_part is not checked.")
        described = judge.describe(None) if judge else None
        self.about = describe_setup(self.model, reading, self.model.thresholds(threshold), described)
        self.inspector = Inspector(self.model, threshold, judge, None, FileWriter(self.model.classes, extras))
        self.memory = None if memory is None else budget.parse_memory(memory)
        self.engine = Engine(budget.block_memory(self.memory, budget.library_bytes(self.model.runtime)))
        self.drift = Drift()
        self._share = Engine(self.engine.memory // WORKERS, threads=1)
        self._queue, self._shares = threading.Lock(), threading.Semaphore(WORKERS)

    def inspect(self, name: str, copy: Path, read: Callable[[Path], Scan], desk: Desk | None = None) -> Outcome:
        """`copy` is the input called `name`, in a place where nobody changes it."""
        job = Job(name, name, lambda: read(copy), copy)
        scan = self.inspector.read(job, self.engine)
        if isinstance(scan, Outcome):
            outcome = scan
        else:
            with self._turn(scan) as engine:
                outcome = self.inspector.inspect(job, STEM, desk, scan, engine)
        record = outcome.record | {"file_hash": outcome.record.get("file_hash") or file_hash(copy)}
        record.pop("source", None)
        if record["error"]:
            record["error"] = record["error"].replace(str(copy), copy.name).replace(copy.name, printable(name))
        return replace(outcome, record=record)

    def recall_drift(self, ledger: Ledger) -> None:
        """So that a restart does not clear the warning."""
        recent = ledger.entries(after=ledger.last_number() - WINDOW)
        self.drift = Drift(entry for entry in recent if entry["model_hash"] == self.model.hash)

    def enter(self, ledger: Ledger, record: Record) -> Record:
        """Put an image's record in the ledger, with the state of drift. Gives the entry."""
        with ledger.transaction():
            return ledger.entry(ledger.add(self.about, record | {"drift": self.drift.after(record)}))

    @contextmanager
    def _turn(self, scan: Scan) -> Iterator[Engine]:
        """A small scan takes one share of the memory, and a large one waits for all of them."""
        is_small = self.inspector.is_small(scan, self._share)
        with ExitStack() as held:
            with self._queue:
                for _ in range(1 if is_small else WORKERS):
                    held.enter_context(self._shares)
            yield self._share if is_small else self.engine


def _require_spacing(spacing: str | float | Sequence[float]) -> None:
    """Whether images or volumes will come is not known yet."""
    try:
        parse_spacing(spacing, 2)
    except UsageError:
        parse_spacing(spacing, 3)
