"""The path that `inspect` and `evaluate` share: scans side by side when they are small, in blocks when large."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flawlens.api.inputs import Job, output_stems
from flawlens.api.inspector import Inspector, Outcome
from flawlens.api.workspace import Desk, Workspace, resumable
from flawlens.console import Ticker, progress_bar
from flawlens.errors import UsageError
from flawlens.inference import budget
from flawlens.inference.engine import Engine
from flawlens.inference.model import Model
from flawlens.inference.workers import Cluster, connect
from flawlens.report.files import Extras, FileWriter
from flawlens.report.folder import ResultsFolder
from flawlens.report.inspection import InspectionReport
from flawlens.report.page import REPORT_FILE
from flawlens.report.parts import part_rows
from flawlens.report.records import ImageResult, Record, Results
from flawlens.version import __version__

if TYPE_CHECKING:
    from flawlens.api.judging import Judge

WORKERS = 3
QUEUED_PER_THREAD = 4

Task = tuple[Job, str, Desk | None]


@dataclass(frozen=True)
class Batch:
    """One run over `jobs`. `settings` are only recorded. `assess` turns images and parts into scores.json."""

    model: Model
    jobs: Sequence[Job]
    settings: dict[str, Any]
    threshold: float | None = None
    report: bool = True
    extras: Extras = field(default_factory=Extras)
    judge: "Judge | None" = None
    assess: Callable[[list[ImageResult], list[Record]], dict[str, Any]] = lambda images, parts: {}
    memory: str | int | None = None
    scheduler: str | None = None
    align: bool = True

    def run(self, output: str | Path | None) -> Results:
        """Write the results folder, or without `output` keep everything in memory."""
        model, thresholds = self.model, self.model.thresholds(self.threshold)
        require_maps(model, self.extras)
        rules = self.judge.describe([job.name for job in self.jobs]) if self.judge else None
        if output is None:
            records: list[Record] = []
            images = self._collect(None, None, lambda outcome: records.append(outcome.record))
            parts = part_rows(images, rules)
            return Results(images, parts, None, None, self.assess(images, parts), records)
        about = describe_setup(model, self.settings, thresholds, rules)
        output = Path(output)
        with resumable(output, [about, asdict(self.extras), self.report]) as space:
            images, parts, scores = self._write(space, about, thresholds)
        return Results(images, parts, output, output / REPORT_FILE if self.report else None, scores, [])

    def _write(
        self, space: Workspace, about: Record, thresholds: Sequence[float]
    ) -> tuple[list[ImageResult], list[Record], dict[str, Any]]:
        classes = self.model.classes
        folder = ResultsFolder(space.results, classes, with_coco=self.extras.export == "coco")
        page = InspectionReport(classes, thresholds, image_count=len(self.jobs)) if self.report else None

        def keep(outcome: Outcome) -> None:
            folder.add(outcome.record, (outcome.desk.files, outcome.desk.rows) if outcome.desk else None)
            if page:
                page.add(outcome.record, outcome.view)

        images = self._collect(space, page, keep)
        parts = part_rows(images, about["rules"])
        scores = self.assess(images, parts)
        if page:
            page.write(space.results / REPORT_FILE, about, self.model.card.validation, images, parts, scores)
        folder.finish(about, parts, scores)
        return images, parts, scores

    def _collect(
        self, space: Workspace | None, page: InspectionReport | None, keep: Callable[[Outcome], None]
    ) -> list[ImageResult]:
        writer = FileWriter(self.model.classes, self.extras)
        inspector = Inspector(self.model, self.threshold, self.judge, page.viewer if page else None, writer, self.align)
        stems = output_stems([job.file_name for job in self.jobs])
        tasks = [(job, stem, space.desk(stem) if space else None) for job, stem in zip(self.jobs, stems, strict=True)]
        memory = None if self.memory is None else budget.parse_memory(self.memory)
        libraries = budget.library_bytes(self.model.runtime)
        images, misuses = [], 0
        with ExitStack() as stack:
            if self.scheduler and space:
                cluster = stack.enter_context(connect(self.scheduler, memory, libraries))
                cluster.require_shared(space.results)
                ticker = Ticker(stack.enter_context(progress_bar()))
                outcomes = _on_cluster(inspector, tasks, cluster, ticker)
            else:
                ticker = Ticker(stack.enter_context(progress_bar()))
                outcomes = _here(inspector, tasks, Engine(budget.block_memory(memory, libraries), ticker=ticker))
            tick = stack.enter_context(ticker.stage("Inspecting", len(tasks)))
            for outcome in stack.enter_context(closing(outcomes)):
                images.append(ImageResult.of(outcome.record, outcome.inspection, outcome.score))
                keep(outcome)
                misuses += outcome.is_misuse
                tick()
        # An option that suits some of the files must not stop the batch; one that suits none is simply wrong.
        if misuses == len(images):
            raise UsageError(images[0].error)
        return images


def require_maps(model: Model, extras: Extras) -> None:
    if extras.probabilities and model.card.task == "detect":
        raise UsageError(
            f"{model.folder} is a detector: it gives boxes with scores, and no probability maps. "
            "Leave out --probabilities; a low --threshold shows the weaker boxes."
        )


def describe_setup(model: Model, settings: Record, thresholds: Sequence[float], rules: Record | None) -> Record:
    """The head of results.json."""
    return {
        "product_version": __version__,
        "model": model.name,
        "model_hash": model.hash,
        "task": model.card.task,
        "runtime": model.runtime,
        "classes": model.classes,
        "settings": settings | {"thresholds": thresholds},
        "rules": rules,
    }


def _here(inspector: Inspector, tasks: Sequence[Task], engine: Engine) -> Generator[Outcome, None, None]:
    """In the order of the tasks. This thread reads, while one worker runs the network and the others measure."""
    share = Engine(engine.memory // WORKERS, threads=1)
    pending: deque[Callable[[], Outcome]] = deque()

    def finished(most_pending: int) -> Iterator[Outcome]:
        while len(pending) > most_pending:
            yield pending.popleft()()

    with ThreadPoolExecutor(WORKERS) as workers:
        for task in tasks:
            scan = inspector.read(task[0], engine)
            if isinstance(scan, Outcome):
                pending.append(partial(replace, scan))
            elif inspector.is_small(scan, share):
                pending.append(workers.submit(inspector.inspect, *task, scan, share).result)
            else:
                yield from finished(0)
                yield inspector.inspect(*task, scan, _titled(engine, task[0]))
            del scan
            yield from finished(WORKERS)
        yield from finished(0)


def _on_cluster(
    inspector: Inspector, tasks: Sequence[Task], cluster: Cluster, ticker: Ticker
) -> Generator[Outcome, None, None]:
    """Each scan goes to a worker as a whole. One that proves large comes back, and its blocks go out instead."""
    engine = Engine(cluster.block_memory, cluster.threads, cluster, ticker=ticker)
    share = Engine(int(engine.largest_block), threads=1)

    def attempt(task: Any) -> Outcome | None:
        return inspector.inspect_if_small(*task, share)  # type: ignore[call-arg]

    # Arrays are at hand only here.
    attempts = cluster.in_order(attempt, [task for task in tasks if task[0].path], QUEUED_PER_THREAD * cluster.threads)
    with closing(attempts):
        for task in tasks:
            outcome = next(attempts) if task[0].path else None
            scan = outcome or inspector.read(task[0], engine)
            if not isinstance(scan, Outcome) and scan.source:
                cluster.require_shared(scan.source)
            yield scan if isinstance(scan, Outcome) else inspector.inspect(*task, scan, _titled(engine, task[0]))


def _titled(engine: Engine, job: Job) -> Engine:
    return replace(engine, ticker=replace(engine.ticker, subject=Path(job.file_name).name))
