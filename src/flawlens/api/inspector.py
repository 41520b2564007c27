"""One scan from its pixels to its record and files, on a thread here or on a worker."""

import errno
import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flawlens.api.inputs import Job
from flawlens.api.workspace import Desk, digest
from flawlens.errors import FlawlensError, UsageError
from flawlens.evaluation.comparison import Score
from flawlens.findings import Inspection
from flawlens.formats.lazy import LazyPixels
from flawlens.inference.engine import Engine
from flawlens.inference.familiarity import unfamiliarity
from flawlens.inference.model import Model
from flawlens.inference.sources import held_bytes, identify, read_whole, require_readable, streamable
from flawlens.inference.workers import ClusterError
from flawlens.report.files import FileWriter
from flawlens.report.records import Record, describe_failure, describe_inspection
from flawlens.report.rows import write_rows
from flawlens.report.views import View, Viewer
from flawlens.scan import Scan

if TYPE_CHECKING:
    from flawlens.api.judging import Judge

MOST_RESIDENT_PIXELS = 2**25
"""The stages of a larger scan go to disk even if they would fit in memory, so that it can be resumed."""
BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)
"""Failures to write that are the fault of one image."""
LARGEST_HASHED_FILE = 2**28
"""A file's own hash cannot be shared out between workers. That of its pixels can, and is always recorded."""


@dataclass(frozen=True)
class Outcome:
    """The findings of an image with a `desk` are in its file of rows, not in the record."""

    record: Record
    view: View | None = None
    desk: Desk | None = None
    inspection: Inspection | None = None
    score: Score | None = None
    cause: type[Exception] | None = None

    @property
    def is_misuse(self) -> bool:
        return self.cause is not None and issubclass(self.cause, UsageError)


@dataclass(frozen=True)
class Inspector:
    model: Model
    threshold: float | None
    judge: "Judge | None"
    viewer: Viewer | None
    writer: FileWriter
    align: bool = True

    def read(self, job: Job, engine: Engine) -> Scan | Outcome:
        try:
            if job.path:
                require_readable(job.path, engine)
            return job.read()
        except Exception as error:
            return _failed(job, error)

    def resident_bytes(self, scan: Scan) -> int:
        """The scan, its maps and its mask, with a working copy of each."""
        return 2 * math.prod(scan.grid) * (scan.channels * scan.dtype.itemsize + len(self.model.classes) + 1)

    def is_resident(self, scan: Scan, engine: Engine) -> bool:
        return math.prod(scan.grid) <= MOST_RESIDENT_PIXELS and self.resident_bytes(scan) <= engine.largest_block / 3

    def is_small(self, scan: Scan, share: Engine) -> bool:
        """Whether the scan can be inspected beside others, in its `share` of the memory."""
        network = math.prod(scan.grid) * self.model.card.geometry.bytes_per_pixel
        fits = self.is_resident(scan, share) and self.resident_bytes(scan) + network <= share.memory
        return len(scan.grid) == 2 and fits

    def inspect(self, job: Job, stem: str, desk: Desk | None, scan: Scan, engine: Engine) -> Outcome:
        """Whatever is wrong with this one scan ends up in its record. What would stop every scan is raised."""
        try:
            return self._inspect(job, stem, desk, scan, engine)
        except Exception as error:
            if isinstance(error, ClusterError) or (isinstance(error, OSError) and error.errno not in BAD_NAME):
                raise
            return _failed(job, error)
        finally:
            if desk:
                desk.tidy(desk.copy.name)

    def inspect_if_small(self, job: Job, stem: str, desk: Desk, engine: Engine) -> Outcome | None:
        """For a worker, which leaves a large scan to be shared out in blocks."""
        if isinstance(scan := self.read(job, engine), Outcome):
            return None if scan.is_misuse else scan
        return self.inspect(job, stem, desk, scan, engine) if self.is_resident(scan, engine) else None

    def _inspect(self, job: Job, stem: str, desk: Desk | None, scan: Scan, engine: Engine) -> Outcome:
        self.writer.require_fit(scan)
        scan, engine = self._opened(job, desk, scan, engine)
        hashes: Record = {"file_hash": _modest_file_hash(scan.source), "pixel_hash": identify(scan, engine)}
        identity = digest([_identity(job), hashes, scan.spacing, scan.bits, scan.databar_rows, scan.notes])
        if desk and (done := desk.recall(identity)):
            return Outcome(*done, desk)  # type: ignore[call-arg]
        if desk and engine.scratch:
            engine = replace(engine, scratch=desk.stages(identity))

        # Labels belong to a stack as it is stored, so one that is scored is not aligned.
        if self.model.card.is_porous and not job.compare:
            from flawlens.inference.porous import inspect_porous  # Numba, which other images need not wait for.

            scan, inspection = inspect_porous(self.model, scan, self.threshold, engine, align=self.align)
        else:
            inspection = self.model.inspect(scan, threshold=self.threshold, engine=engine)
        record: Record = _identity(job) | describe_inspection(scan, inspection, self.model.classes, engine) | hashes
        record["source"] = printable(str(scan.source.resolve())) if scan.source else None
        distance = unfamiliarity(self.model.card, scan)
        record |= {"doubts": inspection.doubts, "unfamiliarity": distance and round(distance, 3)}
        comparison = job.compare(scan, inspection) if job.compare else None
        if comparison:
            record["totals"] |= comparison.totals
        judgement = self.judge.decide(record, scan, inspection, comparison, engine) if self.judge else None
        score = comparison.score if comparison else None
        if desk is None:
            return Outcome(record, inspection=inspection, score=score)

        rows = record.pop("findings")
        view = self.viewer.view(scan, inspection, comparison, judgement, rows) if self.viewer else None
        record |= self.writer.write(desk.files, stem, scan, inspection, engine)
        write_rows(desk.rows, rows)
        # Labels are no part of the identity, so an image that is scored against them is scored again.
        if comparison is None:
            desk.finish(identity, [record, view])
        return Outcome(record, view, desk, score=score)

    def _opened(self, job: Job, desk: Desk | None, scan: Scan, engine: Engine) -> tuple[Scan, Engine]:
        """The scan as it is best read, and an engine with the memory that this leaves."""
        if desk is None or (engine.is_local and self.is_resident(scan, engine)):
            if isinstance(scan.pixels, LazyPixels) and (desk or scan.pixels.in_planes):
                scan = replace(scan, pixels=np.asarray(scan.pixels))
            return scan, replace(engine, memory=engine.memory - self.resident_bytes(scan)) if desk else engine
        held = held_bytes(scan)
        engine.require(1.25 * held, read_whole(scan.name))
        desk.tidy(desk.copy.name)
        engine = replace(engine, memory=engine.memory - held * engine.is_local, scratch=desk.copy)
        return streamable(scan, job.read, engine), engine


def _identity(job: Job) -> Record:
    return {"image": printable(job.name), "part": job.part}


def _failed(job: Job, error: Exception) -> Outcome:
    if isinstance(error, FlawlensError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = f"{job.name} needs more memory than this PC has free. Close other programs, or give a lower --memory."
    else:
        message = f"{job.name} could not be inspected ({type(error).__name__}: {error})."
    return Outcome(_identity(job) | describe_failure(printable(message)), cause=type(error))


def printable(text: str) -> str:
    """A file name that is not valid Unicode would otherwise break every table it is written to."""
    return text.encode(errors="backslashreplace").decode()


def _modest_file_hash(path: Path | None) -> str | None:
    return file_hash(path) if path and path.is_file() and path.stat().st_size <= LARGEST_HASHED_FILE else None


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
