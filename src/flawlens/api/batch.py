"""The path that `inspect` and `evaluate` share: read, predict, measure and write, overlapped on threads."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from flawlens.api.inputs import Job, output_stems
from flawlens.console import progress_bar
from flawlens.errors import FlawlensError, UsageError
from flawlens.evaluation.comparison import compare
from flawlens.evaluation.segmentation import TOLERANCE, ImageScore
from flawlens.findings import Inspection
from flawlens.inference.model import Model
from flawlens.inference.prediction import Prediction
from flawlens.outputs import new_folder
from flawlens.report.folder import REPORT_FILE, ResultsFolder
from flawlens.report.inspection import InspectionReport
from flawlens.report.records import ImageResult, Record, Results, describe_inspection
from flawlens.report.views import View
from flawlens.scan import Scan, pixel_hash
from flawlens.version import __version__

FINISHERS = 2
# Scans above this size go through one at a time, since overlapping them would multiply the memory needed.
LARGE_PIXELS = 40_000_000


@dataclass(frozen=True)
class _Outcome:
    record: Record
    inspection: Inspection | None = None
    view: View | None = None
    score: ImageScore | None = None
    error: Exception | None = None


@dataclass
class Batch:
    """One run over `jobs`. `settings` are only recorded."""

    model: Model
    jobs: Sequence[Job]
    settings: dict[str, Any]
    threshold: float | None = None
    probabilities: bool = False
    report: bool = True
    export: str | None = None
    tolerance: int = TOLERANCE
    _folder: ResultsFolder | None = field(default=None, init=False)
    _page: InspectionReport | None = field(default=None, init=False)

    def run(
        self, output: str | Path | None, *, assess: Callable[[list[ImageResult]], dict[str, Any]] | None = None
    ) -> Results:
        """Write the results folder, or without `output` keep everything in memory. `assess` gives scores.json."""
        thresholds = self.model.card.thresholds
        if self.threshold is not None:
            thresholds = (self.threshold,) * len(thresholds)
        about = {
            "product_version": __version__,
            "model": str(self.model.folder),
            "model_hash": self.model.hash,
            "runtime": self.model.runtime,
            "classes": self.model.classes,
            "settings": self.settings | {"thresholds": thresholds},
        }
        with nullcontext() if output is None else new_folder(Path(output)) as scratch:
            if scratch:
                self._folder = ResultsFolder(
                    scratch, self.model.classes, probabilities=self.probabilities, export=self.export
                )
                if self.report:
                    self._page = InspectionReport(self.model.classes, thresholds, image_count=len(self.jobs))
            images, records = self._collect()
            scores = assess(images) if assess else {}
            if self._folder:
                self._folder.finish(about, images, scores)
            if scratch and self._page:
                self._page.write(scratch / REPORT_FILE, about, self.model.card.validation, images, scores)
        if output is None:
            return Results(images, None, None, scores, records)
        return Results(images, Path(output), Path(output) / REPORT_FILE if self.report else None, scores, [])

    def _collect(self) -> tuple[list[ImageResult], list[Record]]:
        images, records, misuses = [], [], []
        with progress_bar() as progress, closing(self._outcomes()) as outcomes:  # type: ignore[type-var]
            for outcome in progress.track(outcomes, len(self.jobs), description="Inspecting"):
                kept = None if self._folder else outcome.inspection
                images.append(ImageResult.of(outcome.record, kept, outcome.score))
                if self._folder:
                    self._folder.add(outcome.record)
                else:
                    records.append(outcome.record)
                if self._page:
                    self._page.add(outcome.record, outcome.view)
                if isinstance(outcome.error, UsageError):
                    misuses.append(str(outcome.error))
        # An option that suits some of the files must not stop the batch; one that suits none is simply wrong.
        if len(misuses) == len(images):
            raise UsageError(misuses[0])
        return images, records

    def _outcomes(self) -> Iterator[_Outcome]:
        """In the order of the jobs. The network runs on this thread while others read ahead and finish behind."""
        stems = output_stems([job.file_name for job in self.jobs])
        pending: deque[Future[_Outcome]] = deque()
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(FINISHERS) as finishers:
            ahead: Future[Scan] | None = None
            for index, job in enumerate(self.jobs):
                reading, ahead, large = ahead or reader.submit(job.read), None, False
                try:
                    scan = reading.result()
                    large = math.prod(scan.grid) > LARGE_PIXELS
                    if index + 1 < len(self.jobs) and not large:
                        ahead = reader.submit(self.jobs[index + 1].read)
                    finish = partial(self._finish, job, stems[index], scan, self.model.predict(scan))
                except Exception as error:
                    finish = partial(_failed, job, error)
                pending.append(finishers.submit(finish))
                reading = scan = finish = None  # type: ignore[assignment]
                while pending and (large or len(pending) > FINISHERS or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _finish(self, job: Job, stem: str, scan: Scan, prediction: Prediction) -> _Outcome:
        try:
            inspection = self.model.measure(prediction, self.threshold)
            record = _identity(job) | describe_inspection(scan, inspection, self.model.classes)
            record |= {"file_hash": _file_hash(job.path), "pixel_hash": pixel_hash(scan)}
            comparison = None
            if job.read_truth:
                comparison = compare(scan, inspection, *job.read_truth(), tolerance=self.tolerance)
                record["totals"] |= comparison.totals
            view = self._page.viewer.view(scan, inspection, comparison) if self._page else None
            if self._folder:
                record |= self._folder.write_maps(stem, scan, inspection)
            return _Outcome(record, inspection, view, comparison.score if comparison else None)
        except Exception as error:
            return _failed(job, error)


def _identity(job: Job) -> Record:
    return {"image": _printable(job.name), "part": job.part}


def _failed(job: Job, error: Exception) -> _Outcome:
    if isinstance(error, FlawlensError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = f"{job.name} needs more memory than this PC has free. Close other programs, or cut it into parts."
    else:
        message = f"{job.name} could not be inspected ({type(error).__name__}: {error})."
    empty: Record = {"class": None, "score": None, "reason": None, "totals": {}, "findings": [], "bands": []}
    return _Outcome(_identity(job) | {"verdict": "error", "error": _printable(message)} | empty, error=error)


def _printable(text: str) -> str:
    """A file name that is not valid Unicode would otherwise break every table it is written to."""
    return text.encode(errors="backslashreplace").decode()


def _file_hash(path: Path | None) -> str | None:
    if path is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
