"""The path that `inspect` and `evaluate` share: read, predict, measure and write, overlapped on threads."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flawlens.api.inputs import Job, output_stems
from flawlens.api.judging import Judge
from flawlens.console import progress_bar
from flawlens.errors import FlawlensError, UsageError
from flawlens.evaluation.comparison import Score
from flawlens.findings import Inspection
from flawlens.inference.model import Model
from flawlens.outputs import new_folder
from flawlens.report.folder import ResultsFolder
from flawlens.report.inspection import InspectionReport
from flawlens.report.page import REPORT_FILE
from flawlens.report.parts import part_rows
from flawlens.report.records import ImageResult, Record, Results, describe_failure, describe_inspection
from flawlens.report.views import View
from flawlens.scan import Scan, pixel_hash
from flawlens.version import __version__

WORKERS = 3
# Scans above this size go through one at a time, since overlapping them would multiply the memory needed.
LARGE_PIXELS = 25_000_000


@dataclass(frozen=True)
class _Outcome:
    record: Record
    inspection: Inspection | None = None
    view: View | None = None
    score: Score | None = None
    is_misuse: bool = False


@dataclass
class Batch:
    """One run over `jobs`. `settings` are only recorded. `assess` turns images and parts into scores.json."""

    model: Model
    jobs: Sequence[Job]
    settings: dict[str, Any]
    threshold: float | None = None
    probabilities: bool = False
    report: bool = True
    export: str | None = None
    judge: Judge | None = None
    assess: Callable[[list[ImageResult], list[Record]], dict[str, Any]] = lambda images, parts: {}
    _folder: ResultsFolder | None = field(default=None, init=False)
    _page: InspectionReport | None = field(default=None, init=False)

    def run(self, output: str | Path | None) -> Results:
        """Write the results folder, or without `output` keep everything in memory."""
        thresholds = self.model.thresholds(self.threshold)
        if self.probabilities and self.model.card.task == "detect":
            raise UsageError(
                f"{self.model.folder} is a detector: it gives boxes with scores, and no probability maps. "
                "Leave out --probabilities; a low --threshold shows the weaker boxes."
            )
        rules = self.judge.describe([job.name for job in self.jobs]) if self.judge else None
        if output is None:
            images, records = self._collect()
            parts = part_rows(images, rules)
            return Results(images, parts, None, None, self.assess(images, parts), records)
        output = Path(output)
        try:
            with new_folder(output) as scratch:
                images, parts, scores = self._write(scratch, thresholds, rules)
        except OSError as error:
            raise UsageError(f"{output} cannot be written ({error.strerror}). Choose another output folder.") from error
        return Results(images, parts, output, output / REPORT_FILE if self.report else None, scores, [])

    def _write(
        self, root: Path, thresholds: Sequence[float], rules: Record | None
    ) -> tuple[list[ImageResult], list[Record], dict[str, Any]]:
        model = self.model
        about = {
            "product_version": __version__,
            "model": str(model.folder),
            "model_hash": model.hash,
            "task": model.card.task,
            "runtime": model.runtime,
            "classes": model.classes,
            "settings": self.settings | {"thresholds": thresholds},
            "rules": rules,
        }
        self._folder = ResultsFolder(root, model.classes, probabilities=self.probabilities, export=self.export)
        if self.report:
            self._page = InspectionReport(model.classes, thresholds, image_count=len(self.jobs))
        images, _ = self._collect()
        parts = part_rows(images, rules)
        scores = self.assess(images, parts)
        self._folder.finish(about, parts, scores)
        if self._page:
            self._page.write(root / REPORT_FILE, about, model.card.validation, images, parts, scores)
        return images, parts, scores

    def _collect(self) -> tuple[list[ImageResult], list[Record]]:
        """The result of each image, and the records that no folder took."""
        images, misuses = [], 0
        records: list[Record] = []
        keep = self._folder.add if self._folder else records.append
        with progress_bar() as progress, closing(self._outcomes()) as outcomes:
            for outcome in progress.track(outcomes, len(self.jobs), description="Inspecting"):
                images.append(ImageResult.of(outcome.record, outcome.inspection, outcome.score))
                keep(outcome.record)
                if self._page:
                    self._page.add(outcome.record, outcome.view)
                misuses += outcome.is_misuse
        # An option that suits some of the files must not stop the batch; one that suits none is simply wrong.
        if misuses == len(images):
            raise UsageError(images[0].error)
        return images, records

    def _outcomes(self) -> Generator[_Outcome, None, None]:
        """In the order of the jobs. This thread reads, while one worker runs the network and the others measure."""
        pending: deque[Future[_Outcome]] = deque()

        def finished(most_pending: int) -> Iterator[_Outcome]:
            while len(pending) > most_pending:
                yield pending.popleft().result()

        with ThreadPoolExecutor(WORKERS) as workers:
            for job, stem in zip(self.jobs, output_stems([job.file_name for job in self.jobs]), strict=True):
                try:
                    scan = job.read()
                except Exception as error:
                    pending.append(workers.submit(_failed, job, error))
                else:
                    if math.prod(scan.grid) <= LARGE_PIXELS:
                        pending.append(workers.submit(self._inspect, job, stem, scan))
                    else:
                        yield from finished(0)
                        yield self._inspect(job, stem, scan)
                    del scan
                yield from finished(WORKERS)
            yield from finished(0)

    def _inspect(self, job: Job, stem: str, scan: Scan) -> _Outcome:
        try:
            inspection = self.model.inspect(scan, threshold=self.threshold)
            record = _identity(job) | describe_inspection(scan, inspection, self.model.classes)
            record |= {"file_hash": _file_hash(job.path), "pixel_hash": pixel_hash(scan)}
            comparison = job.compare(scan, inspection) if job.compare else None
            if comparison:
                record["totals"] |= comparison.totals
            judgement = self.judge.decide(record, scan, inspection, comparison) if self.judge else None
            view = self._page.viewer.view(scan, inspection, comparison, judgement) if self._page else None
            if self._folder:
                record |= self._folder.write_maps(stem, scan, inspection)
        except Exception as error:
            return _failed(job, error)
        return _Outcome(record, None if self._folder else inspection, view, comparison.score if comparison else None)


def _identity(job: Job) -> Record:
    return {"image": _printable(job.name), "part": job.part}


def _failed(job: Job, error: Exception) -> _Outcome:
    if isinstance(error, FlawlensError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = f"{job.name} needs more memory than this PC has free. Close other programs, or cut it into parts."
    else:
        message = f"{job.name} could not be inspected ({type(error).__name__}: {error})."
    return _Outcome(_identity(job) | describe_failure(_printable(message)), is_misuse=isinstance(error, UsageError))


def _printable(text: str) -> str:
    """A file name that is not valid Unicode would otherwise break every table it is written to."""
    return text.encode(errors="backslashreplace").decode()


def _file_hash(path: Path | None) -> str | None:
    if path is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
